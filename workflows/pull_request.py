"""One run for each open pull request: it holds a slot until the merge or the close."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.pulls import PullActivities
    from tracefix.models.pull import Closure, Pull, PullState
    from workflows import policies

SECONDS_AFTER_FAILURE = 900


@workflow.defn
class PullRequestWorkflow:
    @workflow.run
    async def run(self, pull: Pull) -> PullState:
        while True:
            pause: float = SECONDS_AFTER_FAILURE
            with suppress(ActivityError):  # a forge that is down says nothing of the slot
                seen = await run(PullActivities.look, pull, **policies.FORGE)
                if seen.state is not PullState.OPEN:
                    closure = Closure(pull=pull, state=seen.state)
                    await run(
                        PullActivities.report,
                        closure,
                        **policies.titled(policies.LEDGER, seen.state),
                    )
                    return seen.state
                pause = seen.poll_seconds
            await workflow.sleep(pause, summary="until the next look")
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(pull)
