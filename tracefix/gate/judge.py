"""The gate: runs the tests on a patched tree, and compares them with the base's."""

from tracefix.gate import regression
from tracefix.git import Tree
from tracefix.models.gate import GateReport, Level
from tracefix.runners.results import SuiteRun
from tracefix.runners.suite import Suite


def judge(suite: Suite, baseline: SuiteRun, patched: Tree) -> GateReport:
    run = suite.run(patched)
    checks = regression.checks(baseline, run)
    failed = next((check for check in checks if not check.passed), None)
    return GateReport(
        level=Level.REJECTED if failed else Level.TESTED,
        reason=failed.detail if failed else _success(run),
        checks=checks,
        warnings=regression.warnings(baseline, run),
        before=baseline.tally if baseline.runner else None,
        after=run.tally if run.runner else None,
        output=run.explain(regression.new_failures(baseline, run)) if failed else "",
    )


def _success(run: SuiteRun) -> str:
    if run.runner is None:
        return "The test command still succeeds with the patch."
    if not run.results:
        return "Nothing broke, but neither the repository nor the patch has a test to run."
    return f"The patch breaks no test ({run.tally})."
