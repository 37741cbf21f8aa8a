"""Fixes on their way to being proven in production, and the deploys that take them there."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from tracefix.ledger.database import insert, upsert
from tracefix.ledger.tables import deploys, now, of_error, proofs
from tracefix.models import Value
from tracefix.models.attempt import Attempt
from tracefix.models.error import ErrorKey
from tracefix.models.proof import Deploy, Proof, Stage

OVERDUE = timedelta(hours=1)
"""After which a workflow that has not looked when it meant to is taken for terminated."""
DEPLOYS_READ = 50


class DeployRecord(Deploy):
    at: datetime


class Call(Value):
    """A proof whose workflow has to look."""

    proof: Proof
    unheard: int


class Proofs:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, proof: Proof) -> None:
        row = insert(self._engine, proofs).values(
            attempt=proof.attempt.id, unheard=1, **dict(proof.attempt.error), **_columns(proof)
        )
        self._execute(row.on_conflict_do_nothing())

    def advance(self, proof: Proof, *, is_news: bool = False) -> None:
        """`is_news` if it is not the proof's own workflow that knows better."""
        self._update(
            proofs.c.attempt == proof.attempt.id,
            unheard=proofs.c.unheard + int(is_news),
            **_columns(proof),
        )

    def expect_a_look(self, attempt: Attempt, at: datetime | None) -> None:
        self._update(proofs.c.attempt == attempt.id, due_at=at)

    def rouse(self, error: ErrorKey) -> None:
        watching = proofs.c.stage.in_([Stage.MERGED, Stage.LIVE, Stage.QUIET])
        self._update(of_error(proofs, error), watching, unheard=proofs.c.unheard + 1)

    def calls(self, limit: int) -> list[Call]:
        is_due = (proofs.c.unheard > 0) | (proofs.c.due_at < now() - OVERDUE)
        query = sa.select(proofs.c.proof, proofs.c.unheard).where(is_due).limit(limit)
        with self._engine.connect() as connection:
            return [
                Call(proof=Proof.model_validate_json(proof), unheard=unheard)
                for proof, unheard in connection.execute(query)
            ]

    def mark_heard(self, call: Call) -> None:
        self._update(
            proofs.c.attempt == call.proof.attempt.id,
            unheard=proofs.c.unheard - call.unheard,
            due_at=now(),
        )

    def get(self, attempt: Attempt) -> Proof | None:
        return next(iter(self._select(proofs.c.attempt == attempt.id)), None)

    def of(self, error: ErrorKey) -> list[Proof]:
        """Oldest first."""
        return sorted(self._select(of_error(proofs, error)), key=lambda one: one.attempt.number)

    def add_deploy(self, deploy: Deploy) -> None:
        waiting = (proofs.c.repository == deploy.repository, proofs.c.stage == Stage.MERGED)
        with self._engine.begin() as connection:
            connection.execute(upsert(self._engine, deploys, **dict(deploy), at=now()))
            connection.execute(proofs.update().where(*waiting).values(unheard=proofs.c.unheard + 1))

    def deploys(self, repository: str) -> list[DeployRecord]:
        """The last few, latest first."""
        query = deploys.select().where(deploys.c.repository == repository)
        with self._engine.connect() as connection:
            rows = connection.execute(query.order_by(deploys.c.at.desc()).limit(DEPLOYS_READ))
            return [DeployRecord(**row) for row in rows.mappings()]

    def _select(self, where: sa.ColumnElement[bool]) -> list[Proof]:
        with self._engine.connect() as connection:
            return list(
                map(
                    Proof.model_validate_json,
                    connection.scalars(sa.select(proofs.c.proof).where(where)),
                )
            )

    def _update(self, *where: sa.ColumnElement[bool], **values: object) -> None:
        self._execute(proofs.update().where(*where).values(values))

    def _execute(self, statement: sa.Executable) -> None:
        with self._engine.begin() as connection:
            connection.execute(statement)


def _columns(proof: Proof) -> dict[str, str]:
    return {"stage": proof.stage, "proof": proof.model_dump_json()}
