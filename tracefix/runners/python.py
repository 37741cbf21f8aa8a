"""Gives Python jobs their virtual environment, and hears from pytest and unittest inside it.

The probes load through the environment itself. So they work under any shell command, whatever it
does to PYTHONPATH or to the runner's options.
"""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from tracefix.runners.results import DETAIL_CHARACTERS, Reading, Result, clip
from tracefix.sandbox import ENV, INPUTS, REPO, REPORTS, Job, Outcome

_PACKAGE = "tracefix_probes"
_REPORT = "python.jsonl"
_VARIABLES = {
    "VIRTUAL_ENV": ENV,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # Compiled during set-up, a module of the tree could outlive a patch to its source.
    "PYTHONDONTWRITEBYTECODE": "1",
}


class _Started(BaseModel):
    started: Literal["pytest", "unittest"]


class _Ended(BaseModel):
    problem: str | None


_LINE = TypeAdapter[Result | _Started | _Ended](Result | _Started | _Ended)


def in_fresh_environment(setup: Job) -> Job:
    steps = [
        f'"${{TRACEFIX_PYTHON:-python3}}" -m venv {ENV}',
        f"(eval {shlex.quote(setup.command)})",
        f"python -I {INPUTS}/{_PACKAGE}/finish_setup.py {REPO} {INPUTS}",
    ]
    return replace(
        setup,
        command=" && ".join(steps),
        variables={**setup.variables, **_VARIABLES},
        files={**setup.files, **_probes("finish_setup.py")},
    )


def with_probes(job: Job, selection: Sequence[str]) -> Job:
    orders = {"repo": REPO, "report": f"{REPORTS}/{_REPORT}", "selection": list(selection)}
    probes = _probes(
        "__init__.py", "startup.py", "report.py", "pytest_plugin.py", "unittest_hook.py"
    )
    return replace(
        job,
        variables={**job.variables, **_VARIABLES},
        files={**job.files, **probes, f"{_PACKAGE}/orders.json": json.dumps(orders).encode()},
        reports=[*job.reports, _REPORT],
    )


def read(outcome: Outcome) -> Reading | None:
    """None if neither runner started."""
    runner, results, problem, unfinished = None, [], None, 0
    for line in outcome.reports.get(_REPORT, b"").splitlines():
        try:
            record = _LINE.validate_json(line)
        except ValidationError:
            problem = "the test runner's report is cut short or damaged"
            break
        match record:
            case _Started():
                runner, unfinished = record.started, unfinished + 1
            case _Ended():
                problem, unfinished = problem or record.problem, unfinished - 1
            case Result():
                detail = clip(record.detail, DETAIL_CHARACTERS)
                results.append(record.model_copy(update={"detail": detail}))
    if runner is None:
        return None
    if unfinished:
        problem = problem or f"{runner} died before its last test"
    elif not results:
        problem = problem or f"{runner} found no tests"
    return Reading(runner=runner, results=results, problem=problem and clip(problem, 200))


def _probes(*names: str) -> dict[str, bytes]:
    folder = files("tracefix.runners.probes")
    return {f"{_PACKAGE}/{name}": folder.joinpath(name).read_bytes() for name in names}
