"""The `[temporal]` table."""

from tracefix.config.section import BaseUrl, Section


class TemporalConfig(Section):
    address: str | None = None
    """An outside server. Unset, tracefix runs one of its own."""
    namespace: str = "default"
    task_queue: str = "tracefix"
    ui_url: BaseUrl | None = None
