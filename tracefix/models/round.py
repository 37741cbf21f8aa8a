"""An outside agent works in rounds: each ends in a verdict, which the gate may send back."""

from tracefix.models import Value
from tracefix.models.attempt import Site
from tracefix.models.budget import Amount


class Assignment(Site):
    round: int
    prompt: str
    first_step: int
    last_step: int
    """Each tool call is one step of the attempt, and none is run past this one."""
    allowance: Amount


class Handover(Value):
    """How an agent stopped."""

    turn: int | None = None
    """The step that holds its verdict."""
    can_fix: bool = False
    cap: str | None = None
    """The limit that stopped it short of one."""
    last_words: str = ""
    turns: int = 0
    """How many it took in this round."""


class Grant(Value):
    round: int
