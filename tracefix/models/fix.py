"""A fix is data: a commit, and these edits on top of it."""

from tracefix.models import Value


class Edit(Value):
    path: str
    old: str
    """Must occur exactly once. Empty creates the file."""
    new: str
    why: str = ""


class Verdict(Value):
    can_fix: bool
    root_cause: str
    summary: str = ""
    edits: list[Edit] = []
    """All of them, the ones that were pending first."""
    repository: str | None = None
    """The linked repository that the cause lies in."""
