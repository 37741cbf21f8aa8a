"""Makes unittest's runner, which Django's builds on, report each test and narrow the run."""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any

from .report import REPO, SELECTION, is_recording, recording


def install() -> None:
    run = unittest.TextTestRunner.run

    def run_and_report(runner: Any, suite: Any) -> Any:
        if is_recording():
            return run(runner, suite)
        if SELECTION:
            suite = unittest.TestSuite(case for case in _cases(suite) if _is_selected(case))
        # Stopping at a failure that was there already would hide every new one behind it.
        runner.failfast = False
        passed = _watch_successes(runner)
        with recording("unittest") as report:
            result = run(runner, suite)
            for test, (status, detail) in _verdicts(passed, result).items():
                report.result(test, status, detail)
            report.write(problem="unittest was interrupted" if result.shouldStop else None)
        return result

    unittest.TextTestRunner.run = run_and_report  # type: ignore[method-assign, assignment]


def _watch_successes(runner: Any) -> list[str]:
    """A result lists every kind of test but the ones that passed."""
    passed = []

    class Watched(runner.resultclass):  # type: ignore[misc]
        def addSuccess(self, test: unittest.TestCase) -> None:
            passed.append(_id(test))
            super().addSuccess(test)

    runner.resultclass = Watched
    return passed


def _verdicts(passed: list[str], result: unittest.TestResult) -> dict[str, tuple[str, str]]:
    verdicts = {_id(test): ("skipped", "") for test, _ in result.skipped + result.expectedFailures}
    verdicts.update(dict.fromkeys(passed, ("passed", "")))
    for test in result.unexpectedSuccesses:
        verdicts[_id(test)] = "failed", "It passed, but is marked as expected to fail."
    for test, detail in result.failures + result.errors:
        verdicts[_id(test)] = "error" if _is_stand_in(test) else "failed", detail
    return verdicts


def _is_stand_in(test: Any) -> bool:
    """unittest makes up a test for a module that it cannot import or a class it cannot set up."""
    return type(test).__module__ in ("unittest.loader", "unittest.suite")


def _id(test: Any) -> str:
    """In pytest's form, which is also how a selection names a test."""
    case = getattr(test, "test_case", test)
    parameters = f"[{test._subDescription()}]" if case is not test else ""
    file = getattr(sys.modules.get(type(case).__module__), "__file__", None)
    path = os.path.relpath(file, REPO) if file else ".."
    if path.startswith(".."):
        return str(test.id())
    return f"{path}::{type(case).__name__}::{case._testMethodName}{parameters}"


def _cases(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    else:
        for member in suite:
            yield from _cases(member)


def _is_selected(test: unittest.TestCase) -> bool:
    name = f"{_id(test)}::"
    wanted = (path.partition("[")[0] for path in SELECTION)
    return _is_stand_in(test) or any(name.startswith((f"{p}::", f"{p}/")) for p in wanted)
