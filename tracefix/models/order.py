"""What people tell tracefix to do."""

from datetime import datetime
from enum import StrEnum

from tracefix.models import Value
from tracefix.models.attempt import Proposal


class Command(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    CANCEL = "cancel"
    PAUSE = "pause"
    RESUME = "resume"


class Via(StrEnum):
    CLI = "cli"
    API = "api"
    SLACK = "slack"
    TEMPORAL = "temporal"
    """A signal sent straight to Temporal, which vouches for nobody's name."""


class Order(Value):
    command: Command
    who: str
    via: Via
    why: str = ""
    attempt: str | None = None
    diff: str | None = None
    """The digest of the diff that an approval or rejection is about."""


class Question(Value):
    """A diff that waits for a person."""

    proposal: Proposal
    diff: str
    """Its digest."""
    until: datetime
    why: str = ""
    """Why it needs approval, where the repository's `publish` does not ask for that."""
