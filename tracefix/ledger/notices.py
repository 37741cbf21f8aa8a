"""The notices that wait for each chat channel."""

from collections.abc import Iterable

import sqlalchemy as sa

from tracefix.ledger.database import insert
from tracefix.ledger.tables import notices, now
from tracefix.models.notice import Notice


class Notices:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, notice: Notice, channels: Iterable[str]) -> None:
        row = {"id": notice.id, "occasion": notice.occasion, "payload": notice.model_dump_json()}
        rows = [
            row | {"channel": name, "created_at": now(), "state": "waiting"} for name in channels
        ]
        if rows:
            with self._engine.begin() as connection:
                connection.execute(insert(self._engine, notices).on_conflict_do_nothing(), rows)
