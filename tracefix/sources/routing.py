"""What a source's configuration adds to each of its events."""

from tracefix.config.sources import SourceConfig
from tracefix.models.event import ErrorEvent


def routed(event: ErrorEvent, config: SourceConfig) -> ErrorEvent:
    environment = event.environment or config.environment
    return event.model_copy(update={"repository": config.repo, "environment": environment})
