"""The `[sandbox]` table."""

from pydantic import PositiveFloat, PositiveInt

from tracefix.config.section import Section


class SandboxConfig(Section):
    setup_seconds: PositiveFloat = 1200
    test_seconds: PositiveFloat = 900
    output_megabytes: PositiveInt = 32
    """For what one command prints, and for each report that it writes."""
    python: str | None = None
    """The interpreter that projects are tested with; tracefix's own if unset."""
