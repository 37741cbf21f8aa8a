"""What people can ask of a deployment, whether by command, API or console.

It needs only the ledger and the blobs, so it answers while Temporal and the workers are down.
"""

from dataclasses import dataclass
from functools import cached_property

from tracefix import stocktaking
from tracefix.blobs import BlobStore
from tracefix.budget import Statement
from tracefix.config.service import Config
from tracefix.desk import Desk
from tracefix.ledger import Ledger
from tracefix.redact import Redactor


@dataclass(frozen=True)
class Office:
    config: Config
    ledger: Ledger
    blobs: BlobStore

    @cached_property
    def desk(self) -> Desk:
        return Desk(self.ledger, Redactor(self.config.secrets()))

    def budget(self) -> Statement:
        return stocktaking.statement(self.config, self.ledger)
