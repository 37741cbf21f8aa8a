"""The `[retention]` table."""

from tracefix.config.section import Section


class RetentionConfig(Section):
    pass
