"""Turns what a sender delivered into entries for the inbox."""

import hashlib
import uuid

from tracefix.config.service import Config
from tracefix.intake.fingerprint import fingerprint
from tracefix.ledger.inbox import Entry, Lead, Occurrence, Unreadable
from tracefix.models.error import ErrorKey
from tracefix.models.event import ErrorEvent, TrackerIssue
from tracefix.redact import Redactor
from tracefix.sources import Delivery
from tracefix.sources.providers import open_source

KEPT_OF_UNREADABLE = 64 * 1024


class Reception:
    def __init__(self, config: Config, redactor: Redactor) -> None:
        self._config, self._redactor = config, redactor
        self.sources = {name: open_source(name, source) for name, source in config.sources.items()}

    def close(self) -> None:
        for source in self.sources.values():
            source.close()

    def entries(self, source: str, delivery: Delivery) -> list[Entry]:
        return [
            self.occurrence(source, found)
            if isinstance(found, ErrorEvent)
            else _lead(source, found, delivery)
            for found in self.sources[source].read(delivery)
        ]

    def occurrence(self, source: str, event: ErrorEvent) -> Occurrence:
        clean = self._redactor.event(event)
        assert clean.repository, "sources route their events"
        return Occurrence(
            source=source,
            # With no id, a second crash cannot be told from a second delivery. Count it.
            key=f"event/{event.event_id or uuid.uuid4().hex}",
            error=ErrorKey(repository=clean.repository, fingerprint=fingerprint(clean)),
            in_production=self._config.triage.is_production(event.environment),
            redacted=lambda: clean,
        )

    def unreadable(self, source: str, delivery: Delivery, problem: str) -> Unreadable:
        body = delivery.body[:KEPT_OF_UNREADABLE].decode(errors="replace").replace("\0", "")
        key = f"unreadable/{_digest(delivery)}"
        return Unreadable(source, key, self._redactor.text(body), self._redactor.text(problem))


def _lead(source: str, issue: TrackerIssue, delivery: Delivery) -> Lead:
    return Lead(source=source, key=f"issue/{issue.id}/{_digest(delivery)}", issue=issue)


def _digest(delivery: Delivery) -> str:
    return hashlib.sha256(delivery.body).hexdigest()[:16]
