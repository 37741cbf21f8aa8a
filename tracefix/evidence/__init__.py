"""What models are shown of an error. `gathering.py` adds the code around it."""

from tracefix.models.event import ErrorEvent
from tracefix.templates import render

ERROR_CHARACTERS = 14_000


def describe_error(event: ErrorEvent, *, with_locals: bool) -> str:
    text = render("error", event=event, with_locals=with_locals, mapped=bool(event.affected_files))
    if len(text) <= ERROR_CHARACTERS:
        return text
    # More of the end, where the innermost frames are.
    return f"{text[: ERROR_CHARACTERS // 3]}\n[...]\n{text[-2 * ERROR_CHARACTERS // 3 :]}"
