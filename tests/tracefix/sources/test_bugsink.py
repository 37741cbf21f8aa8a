import json
import queue
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.processes import eventually
from tracefix.config.sources import BugsinkSource
from tracefix.errors import InputError, TracefixError, TransientError
from tracefix.intake.fingerprint import fingerprint
from tracefix.intake.reading import read_errors
from tracefix.models.event import TrackerIssue
from tracefix.sources import Delivery
from tracefix.sources.providers import open_source

SECRET = "url-secret-1234"
ISSUE = "0b1f6c1e-55d2-4f0a-9c53-0d0c5e1f7a11"
APP = """
import sys, sentry_sdk
sentry_sdk.init(sys.argv[1], release=sys.argv[2], environment="live")

def price(sku):
    try:
        return {}[sku]
    except KeyError as error:
        raise LookupError("no price") from error

price("pen")
"""


@pytest.fixture
def connect():
    opened = []

    def connect(url="http://bugsink.invalid", token="unused"):
        config = BugsinkSource(kind="bugsink", repo="shop", secret=SECRET, url=url, token=token)
        opened.append(open_source("tracker", config))
        return opened[-1]

    yield connect
    for source in opened:
        source.close()


@pytest.fixture
def receiver():
    deliveries = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            deliveries.put(Delivery(body, {}, self.path.rpartition("/")[2]))
            self.send_response(202)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/webhooks/tracker/{SECRET}", deliveries
        server.shutdown()


def alert(**fields):
    return Delivery(json.dumps(fields).encode(), {}, SECRET)


@pytest.mark.parametrize("given", [None, "", "wrong", SECRET + "x", "é", "\ud800"])
def test_only_the_secret_in_the_url_is_proof(connect, given):
    assert connect().is_authentic(Delivery(b"", {}, SECRET))
    assert not connect().is_authentic(Delivery(b"", {"authorization": f"Bearer {SECRET}"}, given))


def test_the_link_in_the_body_is_not_trusted(connect):
    [issue] = connect().read(alert(id=ISSUE, alert_reason="NEW", url="http://other.invalid/"))
    assert (issue.source, issue.id) == ("tracker", ISSUE)
    assert issue.url == f"http://bugsink.invalid/issues/issue/{ISSUE}/event/last/"


def test_a_test_alert_gives_nothing(connect):
    assert connect().read(alert(id=ISSUE, alert_reason="TEST")) == []


@pytest.mark.parametrize("fields", [{}, {"id": "../teams"}, {"id": [1]}, {"text": "Slack's"}])
def test_an_alert_without_an_issue_is_refused(connect, fields):
    with pytest.raises(InputError, match="`custom`"):
        connect().read(alert(**fields))


@pytest.mark.slow
def test_a_real_crash_is_announced_and_its_latest_event_fetched(
    bugsink, connect, receiver, tmp_path
):
    webhook, deliveries = receiver
    dsn, source = bugsink.project(webhook), connect(bugsink.url, bugsink.token)
    (tmp_path / "shop.py").write_text(APP)
    for release in ("1.0", "1.1"):
        command = [sys.executable, tmp_path / "shop.py", dsn, release]
        crash = subprocess.run(command, capture_output=True)

    delivery = deliveries.get(timeout=60)
    assert source.is_authentic(delivery)
    [issue] = source.read(delivery)
    eventually(lambda: source.fetch(issue).release == "1.1")
    event = source.fetch(issue)

    assert (event.title, event.handled) == ("LookupError: no price", False)
    assert (event.issue, event.repository, event.environment) == (issue, "shop", "live")
    assert len(event.event_id) == 32
    assert event.frames[-1].locals["sku"] == "'pen'"
    assert fingerprint(event) == fingerprint(read_errors(crash.stderr)[0])


@pytest.mark.slow
def test_a_missing_event_is_worth_retrying_and_a_wrong_token_is_not(bugsink, connect):
    issue = TrackerIssue(source="tracker", id=str(uuid.uuid4()))
    with pytest.raises(TransientError, match="no event"):
        connect(bugsink.url, bugsink.token).fetch(issue)
    with pytest.raises(TracefixError, match="check its token") as refusal:
        connect(bugsink.url, "0" * 40).fetch(issue)
    assert not isinstance(refusal.value, TransientError)
