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

AUDITED_AS = "verify"

log = logging.getLogger("tracefix")


def verify(config: Config, event: ErrorEvent, diff: bytes) -> tuple[GateReport, Level]:
    """The report, and the lowest level that the repository accepts."""
    (repo,) = config.repos.values()
    codebase = Codebase(repo, config.sandbox)
    base = codebase.tree(codebase.head(codebase.base()))
    patched, rules, lowest = (
        apply_diff(base, diff),
        codebase.rules(base),
        codebase.lowest_level(base),
    )
    with closing(Ledger(config.storage)) as ledger:
        suite = codebase.suite(base, partial(ledger.audit.add, AUDITED_AS))
        if suite is None:
            return judge_unrun(Patch(base, patched), rules), lowest
        log.info("Setting up, and running the tests before the patch")
        baseline = codebase.baseline(suite, open_blobs(config.storage))
        log.info("Testing the patch")
        trial = Trial(suite, baseline, map_frames(event, base.entries), patched)
        return judge(trial, rules), lowest
