"""The `[repos.NAME.graph]` table."""

from tracefix.config.section import BaseUrl, Secret, Section


class GraphConfig(Section):
    links: list[str] = []
    """Other configured repositories whose code this one calls."""
    fix_links: bool = False
    """Whether an error whose cause lies in one of them gets an attempt there."""

    url: BaseUrl | None = None
    """An outside MCP server, to be asked instead of the built-in graph."""
    key: Secret | None = None
    tools: list[str] = ["find_node", "relate", "locate", "source"]
    """The only ones of its tools that the agent is offered."""
    repository: str | None = None
    project: str | None = None
    """What that server calls them."""
