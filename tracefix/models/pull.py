"""A pull request that tracefix opened."""

from enum import StrEnum

from tracefix.models import Value
from tracefix.models.attempt import Attempt


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class Pull(Value):
    attempt: Attempt
    branch: str
    base: str
    commit: str
    number: int | None = None
    url: str | None = None
    """Both are None on the local forge, where the branch is the proposal."""

    @property
    def workflow_id(self) -> str:
        return self.attempt.workflow_id.replace("fix/", "pull/", 1)


class Closure(Value):
    pull: Pull
    state: PullState

    @property
    def reason(self) -> str:
        how = "merged" if self.state is PullState.MERGED else "closed without a merge"
        return f"The fix on {self.pull.branch} was {how}."
