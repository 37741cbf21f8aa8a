"""A person's wish for an attempt. It needs no triage, and no cooldown holds it."""

from tracefix.models import Value
from tracefix.models.error import ErrorKey
from tracefix.models.order import Via


class Dispatch(Value):
    id: str
    error: ErrorKey
    who: str
    via: Via
    hint: str = ""
    """Theirs, for the agent."""
    report: str = ""
    """What an issue says besides its trace. Anyone may have written that."""
    action: str | None = None
    """The one that it names, or else the one that the worker found."""
    issue: int | None = None
    attempt: str | None = None
    """The one that it started, or that was running already."""
    refusal: str | None = None
