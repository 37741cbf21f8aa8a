"""The `[storage]` table."""

from tracefix.config.section import Secret, Section


class StorageConfig(Section):
    ledger: Secret | None = None
    """An SQLAlchemy URL. Unset, a SQLite file in TRACEFIX_HOME."""
