"""The ledger's tables. A change here needs a migration beside it."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Moment(sa.TypeDecorator[datetime]):
    """SQLite drops time zones, so every moment is stored as UTC and read back as such."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

inbox = sa.Table(
    "inbox",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("received_at", Moment, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("payload", sa.Text),
    sa.Column("problem", sa.Text),
    sa.Index("inbox_by_state", "state", "received_at"),
)

errors = sa.Table(
    "errors",
    metadata,
    sa.Column("repository", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("sampled_at", Moment, nullable=False),
    sa.Column("occurrences", sa.BigInteger, nullable=False),
    sa.Column("in_production", sa.BigInteger, nullable=False),
    sa.Column("unforwarded", sa.BigInteger, nullable=False, index=True),
    sa.Column("admitted_at", Moment),
    sa.Column("forwarded_at", Moment),
    sa.Column("first_seen", Moment, nullable=False),
    sa.Column("last_seen", Moment, nullable=False, index=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("standing", sa.Text, nullable=False),
    sa.Index("errors_by_admission", "admitted_at", "source"),
)

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("repository", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("stage", sa.Text, nullable=False),
    sa.Column("started_at", Moment, nullable=False, index=True),
    sa.Column("ended_at", Moment),
    sa.Column("outcome", sa.Text),
    sa.Column("ending", sa.Text),
    sa.Index("attempts_by_error", "repository", "fingerprint", "number"),
)

cursors = sa.Table(
    "cursors",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("since", Moment, nullable=False),
    sa.Column("position", sa.Text),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("polled_at", Moment),
    sa.Column("problem", sa.Text),
)

sandbox_audit_log = sa.Table(
    "sandbox_audit_log",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("attempt", sa.Text, nullable=False, index=True),
    sa.Column("ended_at", Moment, nullable=False),
    sa.Column("provider", sa.Text, nullable=False),
    sa.Column("image", sa.Text, nullable=False),
    sa.Column("network", sa.Text, nullable=False),
    sa.Column("command", sa.Text, nullable=False),
    sa.Column("exit_code", sa.Integer),
    sa.Column("seconds", sa.Float, nullable=False),
)
