"""Every printed trace in a text, whatever its language."""

from tracefix.intake.bounds import bounded
from tracefix.intake.traces import dotnet, go, java, node, php, python, ruby
from tracefix.intake.traces.lines import plain_lines, row_numbers
from tracefix.models.event import ErrorEvent

_LANGUAGES = (python, node, java, go, ruby, php, dotnet)


def find_traces(text: str) -> list[tuple[int, ErrorEvent]]:
    """Each error, in order, with the index in `text.split("\\n")` of the line where it starts."""
    lines = plain_lines(text)
    plain = "\n".join(lines)
    found = [
        trace for language in _LANGUAGES if language.MARK in plain for trace in language.find(lines)
    ]
    if not found:
        return []
    found.sort(key=lambda trace: trace[0])
    rows = row_numbers(text)
    return [(rows[start], bounded(event)) for start, event in found]
