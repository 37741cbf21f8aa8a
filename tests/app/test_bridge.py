import json
from contextlib import closing

import httpx
import pytest

from tests.support.command import APP_SOURCE, SECRET, TRACE
from tracefix.config.service import Config
from tracefix.ledger import Ledger
from tracefix.reception import Reception
from tracefix.redact import Redactor
from tracefix_app import service
from tracefix_app.bridge import BODY_BYTES

CONFIG = Config.model_validate(
    {
        "server": {"listen": "127.0.0.1:0"},
        "repos": {"shop": {"forge": "local", "url": "unused"}},
        "sources": {"app": APP_SOURCE},
    }
)


@pytest.fixture
def ledger():
    with closing(Ledger(CONFIG.storage)) as opened:
        yield opened


@pytest.fixture
async def post(ledger):
    reception = Reception(CONFIG, Redactor(CONFIG.secrets()))
    async with (
        service.serving(CONFIG, reception, ledger, lambda: True) as url,
        httpx.AsyncClient(base_url=url) as http,
    ):

        def send(body, secret=SECRET, path="/webhooks/app", **headers):
            headers["authorization"] = f"Bearer {secret}"
            return http.post(path, content=body, headers=headers)

        yield send


def stored(home):
    return b"".join(file.read_bytes() for file in home.glob("ledger.db*"))


async def test_a_redelivered_event_counts_once_and_a_repeated_trace_twice(post, ledger):
    event = json.dumps({"event_id": "a" * 32, "exception": [{"type": "KeyError", "value": "'x'"}]})
    for body in (event, event, TRACE, TRACE):
        assert (await post(body)).status_code == 202

    counts = {error.title[:8]: error.count.occurrences for error in ledger.errors.latest()}
    assert counts == {"KeyError": 1, "TypeErro": 2}


async def test_strangers_and_oversized_bodies_store_nothing(post, ledger):
    assert (await post(TRACE, secret="wrong")).status_code == 401
    assert (await post(TRACE, path="/webhooks/other")).status_code == 404
    assert (await post(TRACE + " " * BODY_BYTES)).status_code == 413
    assert ledger.errors.latest() == []


async def test_secrets_are_gone_before_anything_is_stored(post, home):
    await post(TRACE.replace("unsupported", f"postgres://app:hunter2hunter2@db/x {SECRET}"))
    refused = await post(f"nothing to read but {SECRET}")

    assert refused.status_code == 400
    assert b"nothing to read but" in stored(home), "an unreadable delivery is kept"
    assert b"hunter2" not in stored(home)
    assert SECRET.encode() not in stored(home)
