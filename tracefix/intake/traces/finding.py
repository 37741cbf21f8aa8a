"""Every printed trace in a text, whatever its language."""

from tracefix.intake.bounds import bounded
from tracefix.intake.traces import node, python
from tracefix.intake.traces.lines import plain_lines
from tracefix.models.event import ErrorEvent

_LANGUAGES = (python.find, node.find)


def find_traces(text: str) -> list[tuple[int, ErrorEvent]]:
    """Each error, in order, with the index in `text.split("\\n")` of the line where it starts."""
    rows = text.split("\n")
    # A lone carriage return ends a line too, so one row may hold several.
    split = [plain_lines(row.rstrip("\r")) for row in rows]
    lines = [line for parts in split for line in parts]
    row_of = [row for row, parts in enumerate(split) for _ in parts]
    found = sorted((trace for find in _LANGUAGES for trace in find(lines)), key=lambda t: t[0])
    return [(row_of[start], bounded(event)) for start, event in found]
