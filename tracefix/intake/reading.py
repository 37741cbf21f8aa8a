"""The one way in: bytes in any format that tracefix reads become errors."""

import re

from tracefix.errors import InputError
from tracefix.intake import sentry
from tracefix.intake.bounds import bounded
from tracefix.intake.document import Node, decode, parse_json
from tracefix.intake.traces import node, python
from tracefix.intake.traces.lines import plain_lines
from tracefix.models.event import ErrorEvent

_LANGUAGES = (python.find, node.find)
_FENCED = re.compile(r"\s*+```\w*+(.*)```\s*+", re.DOTALL)
# A log may well open with `[2024-05-06]` or `[INFO]`.
_OPENS_AS_JSON = re.compile(r"\s*+(?:\{|\[\s*+(?:[\[{\]]|\Z))")


def read_errors(data: bytes) -> list[ErrorEvent]:
    """Every error in a Sentry-shaped event or in printed text: at least one, not yet redacted."""
    text = decode(data)
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if not text.strip():
        raise InputError("The input is empty; give a Sentry event as JSON or a stack trace.")
    if _OPENS_AS_JSON.match(text):
        try:
            document = parse_json(text)
        except InputError:
            # A log may also open with a line of JSON.
            if traces := _read_traces(text):
                return traces
            raise
        return [read_event(event) for event in document.items() or [document]]
    if traces := _read_traces(text):
        return traces
    raise InputError(
        "No stack trace was found in the input; "
        "give a whole Python or Node trace, or a Sentry event as JSON."
    )


def read_event(document: Node) -> ErrorEvent:
    """The error in a parsed Sentry-shaped event."""
    event = sentry.read(document)
    if not (event.type or event.message or event.frames):
        raise InputError(
            "The JSON holds no exception and no message; give a Sentry event or a stack trace."
        )
    # Loggers often send a formatted trace as the message.
    if not event.frames and (traces := _read_traces(event.message)):
        fields = ("type", "message", "frames", "causes")
        event = event.model_copy(update={name: getattr(traces[-1], name) for name in fields})
    return bounded(event)


def _read_traces(text: str) -> list[ErrorEvent]:
    lines = plain_lines(text)
    found = [trace for find in _LANGUAGES for trace in find(lines)]
    return [bounded(event) for _, event in sorted(found, key=lambda trace: trace[0])]
