"""A pytest plugin that reports each test and narrows the run. Keep it working on pytest 6.2.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from contextlib import ExitStack

import pytest

from .report import REPO, SELECTION, Report, is_recording, recording

_PROBLEMS = {
    2: "pytest was interrupted",
    3: "pytest met an internal error",
    4: "pytest could not find a test it was given, or refused an option",
}


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    is_outermost = not is_recording()
    if is_outermost or hasattr(config, "workerinput"):  # an xdist worker collects for itself
        # Stopping at a failure that was there already would hide every new one behind it.
        config.option.maxfail = 0
        if SELECTION:
            config.args = [f"{REPO}/{path}" for path in SELECTION]
    if is_outermost:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        report = stack.enter_context(recording("pytest"))
        config.pluginmanager.register(_Recorder(report, str(config.rootpath)))


class _Recorder:
    def __init__(self, report: Report, root: str) -> None:
        self._report = report
        folder = os.path.relpath(root, REPO)
        self._prefix = "" if folder == "." else f"{folder}/"
        self._running: dict[str, tuple[str, str]] = {}
        self._unloadable = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._unloadable |= report.failed
            status = "error" if report.failed else "skipped"
            self._report.result(self._prefix + report.nodeid, status, _detail(report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test reports on each phase and subtest. Its first failure stands."""
        status, detail = self._running.pop(report.nodeid, ("skipped", ""))
        if status not in ("failed", "error"):
            if report.failed:
                is_around = report.when in ("setup", "teardown")
                status, detail = "error" if is_around else "failed", _detail(report)
            elif report.when == "call":
                status = "passed" if report.passed else "skipped"
        if report.when in ("setup", "call"):
            self._running[report.nodeid] = status, detail
        else:  # its teardown, or xdist's notice that a worker died in it
            self._report.result(self._prefix + report.nodeid, status, detail)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        problem = _PROBLEMS.get(exitstatus)
        if problem and self._unloadable:
            problem = "pytest stopped at errors while collecting the tests"
        elif self._running:
            problem = "pytest was stopped in the middle of a test"
        self._report.write(problem=problem)


def _detail(report: pytest.TestReport | pytest.CollectReport) -> str:
    return report.longreprtext if report.failed else ""
