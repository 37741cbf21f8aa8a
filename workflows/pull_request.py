"""One run for each pull request that needs looking at. One of ours is watched to its end.

A signal only says to look. What there is to do is read from the forge.
"""

from contextlib import suppress

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    FailureError,
    WorkflowAlreadyStartedError,
    is_cancelled_exception,
)
from temporalio.workflow import execute_activity_method as run

from workflows.follow_up import FollowUpWorkflow

with workflow.unsafe.imports_passed_through():
    from activities.pulls import PullActivities, Sight
    from tracefix.models.attempt import Ending
    from tracefix.models.follow_up import Summons
    from tracefix.models.pull import PullState, Turnabout, Watch
    from workflows import policies

SECONDS_AFTER_FAILURE = 900


@workflow.defn
class PullRequestWorkflow:
    def __init__(self) -> None:
        self._has_news = False

    @workflow.run
    async def run(self, watch: Watch) -> None:
        while True:
            self._has_news = False
            sight = await self._look(watch)
            if sight.turnabout:
                await self._report(sight.turnabout)
            if sight.follow_up:
                await (self._start if sight.is_open else self._cancel)(sight.follow_up)
            if not (self._has_news or (sight.is_open and (sight.is_ours or sight.follow_up))):
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._has_news,
                    timeout=sight.poll_seconds,
                    timeout_summary="the next look",
                )
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(watch)

    @workflow.signal
    def nudge(self) -> None:
        self._has_news = True

    @workflow.signal
    def attempt_ended(self, ending: Ending) -> None:
        self._has_news = True

    async def _look(self, watch: Watch) -> Sight:
        try:
            return await run(PullActivities.look, watch, **policies.FORGE)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
        # A forge that is down says nothing of the slot.
        return Sight(is_open=True, is_ours=bool(watch.attempt), poll_seconds=SECONDS_AFTER_FAILURE)

    async def _report(self, turnabout: Turnabout) -> None:
        await run(
            PullActivities.report, turnabout, **policies.titled(policies.LEDGER, turnabout.state)
        )
        if turnabout.state is PullState.MERGED:
            with suppress(ActivityError):
                await run(PullActivities.note_merge, turnabout.pull, **policies.TRACKER)

    async def _start(self, summons: Summons) -> None:
        """It is summoned at every look until it has ended."""
        with suppress(WorkflowAlreadyStartedError):
            await workflow.start_child_workflow(
                FollowUpWorkflow.run,
                summons,
                id=summons.attempt.workflow_id,
                static_summary=summons.errand,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )

    async def _cancel(self, summons: Summons) -> None:
        await self._start(summons)  # only a run can put its ending on record
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(summons.attempt.workflow_id).cancel()
