"""Where errors come from: one module a kind of sender."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tracefix.models.event import ErrorEvent, TrackerIssue


@dataclass(frozen=True)
class Delivery:
    """One webhook call. No part of it shows in a repr, since any may hold a secret."""

    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """With names in lower case."""
    url_secret: str | None = field(default=None, repr=False)


class Source(Protocol):
    def is_authentic(self, delivery: Delivery) -> bool:
        """Whether the delivery proves its origin, compared in constant time."""

    def read(self, delivery: Delivery) -> list[ErrorEvent | TrackerIssue]:
        """The errors in a delivery, or the issues whose events must be fetched. Does no I/O.

        Empty for a test delivery; raises InputError for an unreadable one.
        """

    def fetch(self, issue: TrackerIssue) -> ErrorEvent:
        """The issue's latest event; raises TransientError while there is none."""

    def close(self) -> None: ...
