import json
from datetime import timedelta

import pytest

from tests.support.sentry import CRASH
from tests.support.temporal import soon

pytestmark = pytest.mark.slow


def source(sentry, poll_seconds):
    access = {"url": sentry.url, "token": sentry.token, "organization": "acme"}
    return {"kind": "sentry", "poll_seconds": poll_seconds} | access


async def test_an_issue_s_event_is_fetched_or_the_issue_is_set_aside(deploy, sentry):
    async with deploy(source=source(sentry, poll_seconds=0)) as deployment:

        def announce():
            issue = {"id": sentry.add_issue(), "project": {"slug": "web-shop"}}
            body = json.dumps({"action": "created", "data": {"issue": issue}})
            deployment.deliver(body, headers={"sentry-hook-resource": "issue"})

        announce()
        assert (await deployment.error_in("filtered")).title == "KeyError: 'pen'"
        sentry.token = "another-token"
        announce()
        (entry,) = await soon(deployment.clients.ledger.inbox.aside)
        assert "401" in entry.problem
        await deployment.temporal.get_workflow_handle("intake/app/2").result()


async def test_a_poll_goes_through_every_page(deploy, sentry):
    sentry.now += timedelta(minutes=1)
    events = (CRASH | {"eventID": f"{number:032}"} for number in range(sentry.page_size + 1))
    issues = [sentry.add_issue(event=event) for event in events]
    async with deploy(source=source(sentry, poll_seconds=3600)) as deployment:
        errors = deployment.clients.ledger.errors
        await soon(lambda: [e.count.occurrences for e in errors.latest()] == [len(issues)])
    assert sum("sort=" in target for _, target in sentry.requests) == 2
