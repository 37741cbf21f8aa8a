"""What the gate found."""

from enum import StrEnum

from tracefix.models import Value


class Level(StrEnum):
    PROVEN = "proven"
    TESTED = "tested"
    UNTESTED = "untested"
    REJECTED = "rejected"


class Tally(Value):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


class Check(Value):
    name: str
    passed: bool
    detail: str


class GateReport(Value):
    level: Level
    reason: str
    checks: list[Check] = []
    warnings: list[str] = []
    before: Tally | None = None
    after: Tally | None = None
    output: str = ""
    """The part of the tests' output that explains a failed check."""
