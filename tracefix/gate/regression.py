"""Whether a patch broke anything, going by a run before it and a run after it."""

from collections import Counter
from collections.abc import Iterable

from tracefix.models.gate import Check
from tracefix.runners.results import Result, Status, SuiteRun, clip

_NAMED = 5


def checks(before: SuiteRun, after: SuiteRun) -> list[Check]:
    runs = _suite_runs(before, after)
    if after.problem or after.runner is None:
        return [runs]  # the results of half a run cannot be compared
    return [
        _no_new_failures(before, after),
        _failure_count(before, after),
        runs,
    ]


def new_failures(before: SuiteRun, after: SuiteRun) -> list[Result]:
    """Tests that fail more often than they did, or with the very parameters that used to pass."""
    worse = _names(after.failures) - _names(before.failures)
    failed = {result.id for result in before.failures}
    passed = {result.id for result in _passes(before)} - failed
    return [result for result in after.failures if result.name in worse or result.id in passed]


def warnings(before: SuiteRun, after: SuiteRun) -> list[str]:
    if after.problem:
        return []
    if after.runner is None:
        return ["The test command gives no results for single tests, so only its exit code counts."]
    found = []
    if old := _names(before.failures) & _names(after.failures):
        found.append(f"Failing before the patch as well as with it: {_listed(old)}.")
    if lost := _names(_passes(before)) - _names(_passes(after)) - _names(after.failures):
        found.append(f"Passing before the patch, but skipped or gone with it: {_listed(lost)}.")
    if before.runner and after.results and not before.results:
        found.append("The base commit has no tests, so only the patch's own were run.")
    return found


def _suite_runs(before: SuiteRun, after: SuiteRun) -> Check:
    if after.problem:
        fault = f"the suite no longer runs: {after.problem}"
    elif before.runner and not after.runner:
        fault = "the test command no longer reports on any test"
    elif (before.results or after.results) and not after.tally.passed:
        fault = "no test passes, so nothing shows that the code works"
    elif after.exit_code and not after.failures and not before.exit_code:
        fault = f"the test command exits with code {after.exit_code}, although no test fails"
    else:
        return Check(name="suite runs", passed=True, detail="The suite runs to its end.")
    return Check(name="suite runs", passed=False, detail=f"With the patch, {fault}.")


def _no_new_failures(before: SuiteRun, after: SuiteRun) -> Check:
    names = _names(new_failures(before, after))
    detail = "No test newly fails."
    if names:
        count = "1 test newly fails" if len(names) == 1 else f"{len(names)} tests newly fail"
        detail = f"{count} with the patch: {_listed(names)}."
    return Check(name="no new failures", passed=not names, detail=detail)


def _failure_count(before: SuiteRun, after: SuiteRun) -> Check:
    was, now = before.tally.failed, after.tally.failed
    detail = f"The number of failures is {was} before the patch and {now} with it."
    return Check(name="failure count", passed=now <= was, detail=detail)


def _passes(run: SuiteRun) -> list[Result]:
    return [result for result in run.results if result.status is Status.PASSED]


def _names(results: Iterable[Result]) -> Counter[str]:
    return Counter(result.name for result in results)


def _listed(names: Counter[str]) -> str:
    """The patch chooses test names, so each stays on one line and inside its code span."""
    plain = [" ".join(clip(name, 200).replace("`", "'").split()) for name in [*names][:_NAMED]]
    rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"`{name}`" for name in plain) + rest
