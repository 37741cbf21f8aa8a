"""A fix is data: a commit, and these edits on top of it."""

from tracefix.models import Value


class Edit(Value):
    path: str
    old: str
    """Must occur exactly once. Empty creates the file."""
    new: str
    why: str = ""


class Commit(Value):
    """For agents that think in commits. The branch gets one, whatever their number."""

    message: str
    edits: int
    """How many were pending by then."""


class Verdict(Value):
    can_fix: bool
    root_cause: str
    summary: str = ""
    edits: list[Edit] = []
    """All of them, the ones that were pending first."""
    repository: str | None = None
    """The linked repository that the cause lies in."""
