"""One error from the exceptions that led to each other."""

from collections.abc import Iterable

from tracefix.models.event import Cause, ErrorEvent


def event_of(chain: Iterable[Cause], platform: str | None = None) -> ErrorEvent:
    """The root cause comes first, and the exception that surfaced last."""
    *causes, surfaced = chain
    return ErrorEvent(
        type=surfaced.type,
        message=surfaced.message,
        frames=surfaced.frames,
        causes=causes,
        platform=platform,
    )
