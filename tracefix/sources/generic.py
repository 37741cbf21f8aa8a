"""Anything that can post a Sentry-shaped event or a printed trace with a Bearer secret."""

from tracefix.config.sources import GenericSource
from tracefix.errors import TracefixError
from tracefix.intake.reading import read_errors
from tracefix.models.event import ErrorEvent, TrackerIssue
from tracefix.sources import Delivery
from tracefix.sources.proof import has_bearer_secret
from tracefix.sources.routing import routed


class Generic:
    def __init__(self, name: str, config: GenericSource) -> None:
        self._name = name
        self._config = config

    def is_authentic(self, delivery: Delivery) -> bool:
        return has_bearer_secret(delivery, self._config.secret)

    def read(self, delivery: Delivery) -> list[ErrorEvent | TrackerIssue]:
        return [routed(event, self._config) for event in read_errors(delivery.body)]

    def fetch(self, issue: TrackerIssue) -> ErrorEvent:
        raise TracefixError(
            f"The source {self._name} is generic and has no tracker to fetch issue {issue.id} "
            "from; give it back the kind that it had when the issue arrived."
        )

    def close(self) -> None:
        pass
