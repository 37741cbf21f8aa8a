from contextlib import closing

import pytest
from alembic import command

from tracefix.config.service import StorageConfig
from tracefix.ledger import Ledger, database
from tracefix.ledger.inbox import Occurrence
from tracefix.models.error import Count, ErrorKey
from tracefix.models.event import ErrorEvent

KEY = ErrorKey(repository="shop", fingerprint="v1-0")


@pytest.fixture
def ledger():
    with closing(Ledger(StorageConfig())) as opened:
        yield opened


def seen(name, environment="production"):
    event = ErrorEvent(type="KeyError", event_id=name, environment=environment)
    return Occurrence("app", name, KEY, environment == "production", lambda: event)


def test_the_migrations_build_the_tables_that_the_code_declares():
    engine = database.connect(None)
    with engine.connect() as connection:
        command.check(database.migrations(connection))
    engine.dispose()


def test_the_stored_event_is_the_latest_from_production(ledger):
    ledger.inbox.accept([seen("a"), seen("b"), seen("b"), seen("c", "staging")])
    ledger.inbox.accept([seen("a"), seen("d", "staging")])

    assert ledger.errors.get(KEY).count == Count(occurrences=4, in_production=2)
    assert ledger.errors.event(KEY).event_id == "b"


def test_what_arrives_during_forwarding_is_still_news(ledger):
    ledger.inbox.accept([seen("a")])
    (news,) = ledger.errors.news(10)
    ledger.inbox.accept([seen("b")])
    ledger.errors.mark_forwarded(news)

    (news,) = ledger.errors.news(10)
    assert news.count.occurrences == 2
    ledger.errors.mark_forwarded(news)
    assert ledger.errors.news(10) == []
