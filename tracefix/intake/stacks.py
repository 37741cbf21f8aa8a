"""An exception reported in fields: its type, its message and its stack as printed text."""

import re

from tracefix.intake.traces.finding import find_traces
from tracefix.models.event import ErrorEvent

_GO_PLACE = re.compile(r"^\t.*\.go:\d", re.MULTILINE)
_GO_CALL_WITHOUT_ARGUMENTS = re.compile(r"^(\S*[^\s)])(?=\r?\n\t)", re.MULTILINE)


def read_exception(kind: str, message: str, stack: str) -> ErrorEvent:
    """Worded as printed where possible, so that it shares a fingerprint with the printed trace."""
    # The first, because a later one is quoted by the message.
    for _, trace in find_traces(stack):
        if trace.type:
            return trace
    if stack:
        for _, trace in find_traces(_with_heading(stack)):
            return trace.model_copy(update={"type": kind, "message": message})
    return ErrorEvent(type=kind, message=message)


def _with_heading(stack: str) -> str:
    """Some libraries give only the frames, which do not read as a trace by themselves."""
    if not _GO_PLACE.search(stack):
        return f"java.lang.Error: unknown\n{stack}"
    calls = _GO_CALL_WITHOUT_ARGUMENTS.sub(r"\1()", stack)
    goroutine = "" if stack.startswith("goroutine ") else "goroutine 1 [running]:\n"
    return f"panic: unknown\n\n{goroutine}{calls}"
