"""The errors table: one row for each repository and fingerprint."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from tracefix.ledger.database import insert
from tracefix.ledger.tables import errors, now
from tracefix.models import Value
from tracefix.models.error import Count, ErrorKey, Standing
from tracefix.models.event import ErrorEvent

QUIET = timedelta(seconds=5)
"""A crash loop is reported to its workflow this often, unless its count has doubled."""


@dataclass(frozen=True)
class Sighting:
    """Some occurrences of one error, and the event that stands for them."""

    key: ErrorKey
    source: str
    event: ErrorEvent
    count: Count


class ErrorRecord(Value):
    key: ErrorKey
    title: str
    count: Count
    first_seen: datetime
    last_seen: datetime
    standing: Standing


@dataclass(frozen=True)
class News:
    """An error with occurrences that its workflow has not heard of."""

    key: ErrorKey
    count: Count


class Errors:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._upsert = _upsert(engine)

    def add(self, connection: sa.Connection, sightings: Sequence[Sighting]) -> None:
        """Part of the inbox's transaction, so that an event is counted exactly once."""
        if sightings:
            connection.execute(self._upsert, [_row(s, s.count.occurrences) for s in sightings])

    def add_by_hand(self, sighting: Sighting) -> None:
        """An error that a person brought. No workflow is told, so nothing triages it."""
        with self._engine.begin() as connection:
            connection.execute(self._upsert, _row(sighting, unforwarded=0))

    def news(self, limit: int) -> list[News]:
        is_due = sa.or_(
            errors.c.forwarded_at.is_(None),
            errors.c.forwarded_at < now() - QUIET,
            errors.c.unforwarded * 2 >= errors.c.occurrences,
        )
        query = (
            sa.select(*_SUMMARY)
            .where(errors.c.unforwarded > 0, is_due)
            .order_by(errors.c.unforwarded.desc())
            .limit(limit)
        )
        with self._engine.connect() as connection:
            return [News(_key(row), _count(row)) for row in connection.execute(query)]

    def mark_forwarded(self, news: News) -> None:
        arrived_since = errors.c.occurrences - news.count.occurrences
        self._update(news.key, unforwarded=arrived_since, forwarded_at=now())

    def set_standing(self, key: ErrorKey, standing: Standing) -> None:
        self._update(key, state=standing.state, standing=standing.model_dump_json())

    def get(self, key: ErrorKey) -> ErrorRecord:
        with self._engine.connect() as connection:
            return _record(connection.execute(sa.select(*_SUMMARY).where(_is(key))).one())

    def event(self, key: ErrorKey) -> ErrorEvent:
        """The latest event, from production if there has been one."""
        with self._engine.connect() as connection:
            stored = connection.execute(sa.select(errors.c.event).where(_is(key))).scalar_one()
        return ErrorEvent.model_validate_json(stored)

    def latest(self, limit: int | None = None) -> list[ErrorRecord]:
        query = sa.select(*_SUMMARY).order_by(errors.c.last_seen.desc()).limit(limit)
        with self._engine.connect() as connection:
            return [_record(row) for row in connection.execute(query)]

    def _update(self, key: ErrorKey, **values: object) -> None:
        with self._engine.begin() as connection:
            connection.execute(errors.update().where(_is(key)).values(values))


_SUMMARY = [column for column in errors.c if column is not errors.c.event]
_FRESH = Standing()


def _upsert(engine: sa.Engine) -> sa.Insert:
    statement = insert(engine, errors)
    old, new = errors.c, statement.excluded
    is_better = sa.or_(new.in_production > 0, old.in_production == 0)
    sums = {name: old[name] + new[name] for name in ("occurrences", "in_production", "unforwarded")}
    samples = {
        name: sa.case((is_better, new[name]), else_=old[name])
        for name in ("source", "title", "event")
    }
    return statement.on_conflict_do_update(
        index_elements=list(errors.primary_key),
        set_={**sums, **samples, "last_seen": new.last_seen},
    )


def _row(sighting: Sighting, unforwarded: int) -> dict[str, object]:
    return {
        **dict(sighting.key),
        **dict(sighting.count),
        "source": sighting.source,
        "title": sighting.event.title,
        "event": sighting.event.model_dump_json(),
        "unforwarded": unforwarded,
        "first_seen": now(),
        "last_seen": now(),
        "state": _FRESH.state,
        "standing": _FRESH.model_dump_json(),
    }


def _is(key: ErrorKey) -> sa.ColumnElement[bool]:
    return sa.and_(errors.c.repository == key.repository, errors.c.fingerprint == key.fingerprint)


def _key(row: Any) -> ErrorKey:
    return ErrorKey(repository=row.repository, fingerprint=row.fingerprint)


def _count(row: Any) -> Count:
    return Count(occurrences=row.occurrences, in_production=row.in_production)


def _record(row: Any) -> ErrorRecord:
    return ErrorRecord(
        key=_key(row),
        title=row.title,
        count=_count(row),
        first_seen=row.first_seen,
        last_seen=row.last_seen,
        standing=Standing.model_validate_json(row.standing),
    )
