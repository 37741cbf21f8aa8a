"""Takes a patch through the rules, the cheap ones first, and stops at one that rejects it."""

from collections.abc import Iterator

from tracefix.config.gate import GateConfig
from tracefix.gate import (
    amendment,
    hiding,
    leaks,
    planted,
    regression,
    reproduction,
    rigging,
    scope,
    strength,
)
from tracefix.gate.patch import Patch
from tracefix.gate.trial import Trial
from tracefix.models.event import ErrorEvent
from tracefix.models.gate import Check, GateReport, Level
from tracefix.redact import Redactor


def judge(trial: Trial, config: GateConfig, event: ErrorEvent, redactor: Redactor) -> GateReport:
    screened = _screen(trial.patch, config, event, redactor)
    if screened.level is Level.REJECTED:  # none of its code has run, and none will
        return screened
    checks = list(screened.checks)
    for check in filter(None, _rules(trial)):
        checks.append(check)
        if check.allows is Level.REJECTED:
            break
    has_counts = trial.baseline.runner and any(check.name == regression.NAME for check in checks)
    return GateReport(
        checks=checks,
        warnings=trial.warnings,
        cautions=screened.cautions,
        before=trial.baseline.tally if has_counts else None,
        after=regression.tally_after(trial) if has_counts else None,
        reproducers=list(trial.reproductions),
        passing_on_base=reproduction.passing_on_base(trial),
    )


def judge_amendment(
    trial: Trial, config: GateConfig, event: ErrorEvent, redactor: Redactor, *, was_asked_for: bool
) -> GateReport:
    """A change to an open pull request has no crash to reproduce, and may be to tests alone."""
    screened = _screen(trial.patch, config, event, redactor)
    if screened.level is Level.REJECTED:
        return screened
    checks = [
        *screened.checks,
        amendment.check(trial, was_asked_for=was_asked_for),
        rigging.check(trial.patch),
    ]
    return GateReport(
        checks=list(filter(None, checks)), warnings=trial.warnings, cautions=screened.cautions
    )


def judge_unrun(
    patch: Patch, config: GateConfig, event: ErrorEvent, redactor: Redactor, *, is_fix: bool = True
) -> GateReport:
    """All that can be said where there is no sandbox."""
    screened = _screen(patch, config, event, redactor)
    if screened.level is Level.REJECTED:
        return screened
    detail = "No sandbox is configured, so no test was run."
    unrun = Check(name="sandbox", detail=detail, allows=Level.UNTESTED)
    checks = [*screened.checks, scope.fixes_nothing(patch) if is_fix else None, unrun]
    return GateReport(checks=list(filter(None, checks)), cautions=screened.cautions)


def _screen(patch: Patch, config: GateConfig, event: ErrorEvent, redactor: Redactor) -> GateReport:
    """The rules that only read the patch."""
    in_scope = scope.check(patch, config)
    if not in_scope.passed:
        return GateReport(checks=[in_scope])
    secrets, forged = leaks.screen(patch, redactor), planted.screen(patch, event)
    return GateReport(
        checks=[in_scope, *secrets.checks, *forged.checks],
        cautions=[*secrets.cautions, *forged.cautions],
    )


def _rules(trial: Trial) -> Iterator[Check | None]:
    yield reproduction.own_tests(trial)
    yield scope.fixes_nothing(trial.patch)
    yield reproduction.check(trial)
    yield hiding.check(trial)
    yield strength.check(trial)
    yield rigging.check(trial.patch)
    yield regression.check(trial)
    yield regression.tests_kept(trial)
