"""What the activities work with. `worker.py` builds it from the configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from tracefix import edits
from tracefix.blobs import BlobStore
from tracefix.codebase import Codebase
from tracefix.config.service import Config
from tracefix.dossier import Dossier
from tracefix.errors import InputError
from tracefix.git import Tree
from tracefix.ledger import Ledger
from tracefix.llm import Model
from tracefix.meter import Meter
from tracefix.models.attempt import Attempt, Proposal, Site
from tracefix.models.budget import Lease
from tracefix.models.error import ErrorKey
from tracefix.reception import Reception
from tracefix.redact import Redactor
from tracefix.runners.suite import Suite


@dataclass(frozen=True)
class Clients:
    config: Config
    ledger: Ledger
    blobs: BlobStore
    redactor: Redactor
    reception: Reception
    model: Model
    codebases: Mapping[str, Codebase]
    temporal_ui: str | None = None
    is_searchable: bool = False
    """Whether Temporal knows tracefix's search attributes."""

    def codebase(self, error: ErrorKey) -> Codebase:
        if error.repository not in self.codebases:
            raise InputError(f"[repos.{error.repository}] has left the configuration; put it back.")
        return self.codebases[error.repository]

    def tree(self, site: Site) -> Tree:
        return self.codebase(site.attempt.error).tree(site.commit)

    def patched(self, proposal: Proposal) -> Tree:
        verdict = self.dossier(proposal.attempt).verdict(proposal.turn)
        return edits.apply(self.tree(proposal), verdict.edits)

    def suite(self, site: Site) -> Suite | None:
        audit = partial(self.ledger.audit.add, site.attempt.id)
        return self.codebase(site.attempt.error).suite(self.tree(site), audit)

    def meter(self, lease: Lease) -> Meter:
        return Meter(self.model, self.ledger.spend, lease)

    def dossier(self, attempt: Attempt) -> Dossier:
        return Dossier(self.blobs, attempt)

    def workflow_url(self, workflow_id: str) -> str | None:
        workflows = f"namespaces/{self.config.temporal.namespace}/workflows"
        return self.temporal_ui and f"{self.temporal_ui}/{workflows}/{quote(workflow_id, safe='')}"
