"""The `[temporal]` table."""

from urllib.parse import quote

from tracefix.config.section import BaseUrl, Section


class TemporalConfig(Section):
    address: str | None = None
    """An outside server. Unset, tracefix runs one of its own."""
    namespace: str = "default"
    task_queue: str = "tracefix"
    ui_url: BaseUrl | None = None

    def link(self, ui_url: str | None, workflow_id: str) -> str | None:
        workflows = f"namespaces/{self.namespace}/workflows"
        return ui_url and f"{ui_url}/{workflows}/{quote(workflow_id, safe='')}"
