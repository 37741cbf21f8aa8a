"""The `[sandbox]` table."""

from pydantic import PositiveFloat

from tracefix.config.section import Section


class SandboxConfig(Section):
    setup_seconds: PositiveFloat = 1200
    test_seconds: PositiveFloat = 900
