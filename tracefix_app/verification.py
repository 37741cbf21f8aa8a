"""`tracefix verify`: the gate alone, on anyone's patch."""

import logging
from contextlib import closing
from functools import partial

from tracefix.blobs.providers import open_blobs
from tracefix.codebase import Codebase
from tracefix.config.service import Config
from tracefix.gate.diffs import apply_diff
from tracefix.gate.judge import judge, judge_unrun
from tracefix.gate.patch import Patch
from tracefix.gate.trial import Trial
from tracefix.intake.mapping import map_frames
from tracefix.ledger import Ledger
from tracefix.models.event import ErrorEvent
from tracefix.models.gate import GateReport, Level
from tracefix.redact import Redactor

AUDITED_AS = "verify"

log = logging.getLogger("tracefix")


def verify(config: Config, event: ErrorEvent, diff: bytes) -> tuple[GateReport, Level]:
    """The report, and the lowest level that the repository accepts.

    `event` is not redacted yet: the patch's author may have read what that would remove.
    """
    redactor = Redactor(config.secrets())
    (repo,) = config.repos.values()
    codebase = Codebase(repo, config.sandbox)
    base = codebase.tree(codebase.head(codebase.base()))
    patched, rules, lowest = (
        apply_diff(base, diff),
        codebase.rules(base),
        codebase.lowest_level(base),
    )
    mapped = map_frames(redactor.event(event), base.entries)
    with closing(Ledger(config.storage)) as ledger:
        suite = codebase.suite(base, partial(ledger.audit.add, AUDITED_AS))
        if suite is None:
            patch = Patch(base, patched, known_source=mapped.affected_files)
            return judge_unrun(patch, rules, event, redactor), lowest
        log.info("Setting up, and running the tests before the patch")
        baseline = codebase.baseline(suite, open_blobs(config.storage))
        log.info("Testing the patch")
        return judge(Trial(suite, baseline, mapped, patched), rules, event, redactor), lowest
