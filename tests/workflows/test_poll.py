from datetime import timedelta

import pytest

from tests.support.sentry import CRASH
from tests.support.temporal import soon

pytestmark = pytest.mark.slow


async def test_a_poll_goes_through_every_page(deploy, sentry):
    sentry.now += timedelta(minutes=1)
    events = (CRASH | {"eventID": f"{number:032}"} for number in range(sentry.page_size + 1))
    issues = [sentry.add_issue(event=event) for event in events]
    async with deploy(source=sentry.source) as deployment:
        errors = deployment.clients.ledger.errors
        await soon(lambda: [e.count.occurrences for e in errors.latest()] == [len(issues)])
    assert sum("sort=" in target for _, target in sentry.requests) == 2
