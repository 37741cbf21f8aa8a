"""Reads what the probes reported of node:test, tape, Jest and Vitest."""

import posixpath
from collections import Counter
from typing import Literal
from urllib.parse import unquote

from pydantic import BaseModel, TypeAdapter, ValidationError

from tracefix.git import Tree
from tracefix.intake.traces.finding import find_traces
from tracefix.models.event import Cause
from tracefix.runners.node.probing import REPORT
from tracefix.runners.results import DETAIL_CHARACTERS, Reading, Result, Status, clip
from tracefix.sandbox import REPO, Outcome

_FRAMES_SHOWN = 8


class _Error(BaseModel):
    type: str
    message: str
    calls: list[str]
    """The lines of the stack, as printed."""


class _Test(BaseModel):
    file: str | None = None
    names: list[str]
    status: Status
    raised: list[_Error]
    detail: str


class _Started(BaseModel):
    started: Literal["node:test", "tape", "jest", "vitest"]


class _Watched(BaseModel):
    watched: list[_Error]


class _Ended(BaseModel):
    problem: str | None


_LINE = TypeAdapter[_Test | _Started | _Watched | _Ended](_Test | _Started | _Watched | _Ended)


def read(outcome: Outcome, tree: Tree) -> Reading | None:
    """None if none of the runners started."""
    runner, problem, unfinished = None, None, 0
    results: list[Result] = []
    watched: list[Cause] | None = None
    for line in outcome.reports.get(REPORT, b"").splitlines():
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
            case _Watched():
                watched = watched or []
                watched += [_cause(error, tree) for error in record.watched]
            case _Test():
                results.append(_result(record, tree))
    if runner is None:
        return None
    if unfinished:
        problem = problem or f"{runner} died before its last test"
    return Reading(
        runner=runner,
        results=_distinct(results),
        problem=problem and clip(problem, 200),
        watched=watched and list({each.model_dump_json(): each for each in watched}.values()),
    )


def _result(test: _Test, tree: Tree) -> Result:
    file = _repo_path(test.file or "", tree)
    place = file or (test.file or "").removeprefix(f"{REPO}/")
    name = " > ".join(test.names)
    printed = "\nCaused by: ".join(
        "\n".join([f"{error.type}: {error.message}", *error.calls[:_FRAMES_SHOWN]])
        for error in reversed(test.raised)
    )
    return Result(
        id="::".join(filter(None, [place, name])) or "(outside any test)",
        status=test.status,
        detail=clip(test.detail or printed, DETAIL_CHARACTERS),
        file=file,
        raised=[_cause(error, tree) for error in test.raised],
    )


def _distinct(results: list[Result]) -> list[Result]:
    """Numbers the tests that share a name. Of a file's errors, the first is the telling one."""
    seen, distinct = Counter[str](), []
    for result in results:
        seen[result.id] += 1
        if seen[result.id] == 1:
            distinct.append(result)
        elif result.id != result.file:
            distinct.append(result.model_copy(update={"id": f"{result.id}[{seen[result.id]}]"}))
    return distinct


def _cause(error: _Error, tree: Tree) -> Cause:
    frames = [
        frame.model_copy(update={"repo_path": _repo_path(frame.path, tree)})
        for _, trace in find_traces("\n".join(["Error: unknown", *error.calls]))[:1]
        for frame in trace.frames
    ]
    return Cause(type=error.type, message=error.message, frames=frames)


def _repo_path(location: str, tree: Tree) -> str | None:
    if location.startswith("file://"):
        location = unquote(location.removeprefix("file://").partition("?")[0])
    path = posixpath.normpath(location).removeprefix(f"{REPO}/")
    return path if path in tree.entries else None
