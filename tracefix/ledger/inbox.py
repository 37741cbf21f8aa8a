"""The inbox: every accepted delivery is committed here before its sender gets an answer.

An event is added to its error's count in the same transaction, and leaves only a receipt, by
which a redelivery is known. So a crash loop stores one event, not thousands.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import sqlalchemy as sa

from tracefix.ledger.database import insert
from tracefix.ledger.errors import Errors, Sighting
from tracefix.ledger.tables import inbox, now
from tracefix.models import Value
from tracefix.models.error import Count, ErrorKey
from tracefix.models.event import ErrorEvent, TrackerIssue


class EntryState(StrEnum):
    WAITING = "waiting"
    DONE = "done"
    SET_ASIDE = "set_aside"


@dataclass(frozen=True)
class Occurrence:
    source: str
    key: str
    error: ErrorKey
    in_production: bool
    redacted: Callable[[], ErrorEvent]
    """Put off, because only one event for each error in a batch is stored."""


class Lead(Value):
    """A tracker's issue whose event has yet to be fetched."""

    source: str
    key: str
    issue: TrackerIssue


@dataclass(frozen=True)
class Unreadable:
    source: str
    key: str
    body: str
    problem: str


Entry = Occurrence | Lead | Unreadable


class Inbox:
    def __init__(self, engine: sa.Engine, errors: Errors) -> None:
        self._engine, self._errors = engine, errors
        self._insert = (
            insert(engine, inbox).on_conflict_do_nothing().returning(inbox.c.source, inbox.c.key)
        )

    def accept(self, entries: Sequence[Entry]) -> None:
        unique = {(entry.source, entry.key): entry for entry in entries}
        if not unique:
            return
        with self._engine.begin() as connection:
            fresh = connection.execute(self._insert, [_row(entry) for entry in unique.values()])
            self._errors.add(connection, _sightings([unique[source, key] for source, key in fresh]))

    def leads(self, limit: int) -> list[Lead]:
        waiting = sa.select(inbox.c.payload).where(inbox.c.state == EntryState.WAITING)
        with self._engine.connect() as connection:
            payloads = connection.scalars(waiting.order_by(inbox.c.received_at).limit(limit))
            return [Lead.model_validate_json(payload) for payload in payloads]

    def mark_forwarded(self, lead: Lead) -> None:
        self._update(lead, inbox.c.state == EntryState.WAITING, state=EntryState.DONE)

    def set_aside(self, lead: Lead, problem: str) -> None:
        self._update(lead, state=EntryState.SET_ASIDE, problem=problem)

    def _update(self, lead: Lead, *only_if: sa.ColumnElement[bool], **values: object) -> None:
        update = inbox.update().where(inbox.c.source == lead.source, inbox.c.key == lead.key)
        with self._engine.begin() as connection:
            connection.execute(update.where(*only_if).values(values))


def _row(entry: Entry) -> dict[str, object]:
    match entry:
        case Occurrence():
            state, payload, problem = EntryState.DONE, None, None
        case Lead():
            state, payload, problem = EntryState.WAITING, entry.model_dump_json(), None
        case Unreadable():
            state, payload, problem = EntryState.SET_ASIDE, entry.body, entry.problem
    identity = {"source": entry.source, "key": entry.key, "received_at": now()}
    return identity | {"state": state, "payload": payload, "problem": problem}


def _sightings(entries: Sequence[Entry]) -> list[Sighting]:
    groups: dict[ErrorKey, list[Occurrence]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry, Occurrence):
            groups[entry.error].append(entry)
    sightings = []
    # In one order everywhere, so that two bridges cannot deadlock on each other's rows.
    for key, group in sorted(groups.items(), key=lambda item: item[0].workflow_id):
        live = [occurrence for occurrence in group if occurrence.in_production]
        sample = (live or group)[-1]
        count = Count(occurrences=len(group), in_production=len(live))
        sightings.append(Sighting(key, sample.source, sample.redacted(), count))
    return sightings
