"""The pull requests that tracefix opened. Each open one takes a slot of its repository."""

from datetime import timedelta

import sqlalchemy as sa

from tracefix.ledger.database import insert
from tracefix.ledger.tables import attempts, now, pull_requests
from tracefix.models.attempt import Attempt
from tracefix.models.error import ErrorKey
from tracefix.models.pull import Pull, PullState

REWATCH = timedelta(hours=1)
"""How long a slot stays taken after someone has terminated its pull request's workflow."""

_IS_OPEN = pull_requests.c.state == PullState.OPEN


class Pulls:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def open_in(self, repository: str) -> list[sa.RowMapping]:
        query = pull_requests.select()
        with self._engine.connect() as connection:
            rows = connection.execute(
                query.where(pull_requests.c.repository == repository, _IS_OPEN)
            )
            return list(rows.mappings())

    def add(self, pull: Pull) -> None:
        values = dict(pull) | dict(pull.attempt.error) | {"attempt": pull.attempt.id}
        row = insert(self._engine, pull_requests).values(
            state=PullState.OPEN, opened_at=now(), **values
        )
        with self._engine.begin() as connection:
            connection.execute(row.on_conflict_do_nothing())

    def close(self, pull: Pull, state: PullState) -> None:
        self._update_if_open(pull, state=state, closed_at=now())

    def mark_watched(self, pull: Pull) -> None:
        self._update_if_open(pull, watched_at=now())

    def count_open(self) -> dict[str, int]:
        query = sa.select(pull_requests.c.repository, sa.func.count()).where(_IS_OPEN)
        with self._engine.connect() as connection:
            return dict(connection.execute(query.group_by(pull_requests.c.repository)).all())

    def unwatched(self, limit: int) -> list[Pull]:
        watched_at = pull_requests.c.watched_at
        query = (
            sa.select(pull_requests, attempts.c.number.label("attempt_number"))
            .join(attempts, attempts.c.id == pull_requests.c.attempt)
            .where(_IS_OPEN, sa.or_(watched_at.is_(None), watched_at < now() - REWATCH))
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query.limit(limit)).mappings().all()
        return [
            Pull(**{**row, "attempt": Attempt(error=ErrorKey(**row), number=row["attempt_number"])})
            for row in rows
        ]

    def _update_if_open(self, pull: Pull, **values: object) -> None:
        update = pull_requests.update().where(pull_requests.c.attempt == pull.attempt.id, _IS_OPEN)
        with self._engine.begin() as connection:
            connection.execute(update.values(values))
