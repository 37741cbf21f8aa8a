import json

import pytest

from tests.support.temporal import soon

pytestmark = pytest.mark.slow


async def test_an_issue_s_event_is_fetched_or_the_issue_is_set_aside(deploy, sentry):
    async with deploy(source=sentry.source | {"poll_seconds": 0}) as deployment:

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
