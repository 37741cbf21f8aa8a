"""Follows a pull request until it is merged or closed."""

import asyncio

from temporalio import activity

from activities import notices
from activities.async_step import async_step
from activities.budget import tell_budget
from activities.step import Activities, step
from tracefix.models import Value
from tracefix.models.pull import Closure, Pull, PullState
from tracefix.models.run import ErrorRun


class Look(Value):
    state: PullState
    poll_seconds: float


class PullActivities(Activities):
    @step("read_pull_request")
    def look(self, pull: Pull) -> Look:
        codebase = self.clients.codebase(pull.attempt.error)
        state = codebase.forge.state_of(pull)
        return Look(state=state, poll_seconds=codebase.config.poll_seconds)

    @async_step("report_closure")
    async def report(self, closure: Closure) -> None:
        """The error hears first: while the row is open, a terminated report is made again."""
        client, task_queue = activity.client(), activity.info().task_queue
        error = closure.pull.attempt.error
        await client.start_workflow(
            "ErrorWorkflow",
            ErrorRun(error=error),
            id=error.workflow_id,
            task_queue=task_queue,
            start_signal="pull_request_closed",
            start_signal_args=[closure],
        )
        await asyncio.to_thread(notices.of_closure, self.clients, closure)
        await asyncio.to_thread(self.clients.ledger.pulls.close, closure.pull, closure.state)
        await tell_budget(client, task_queue, "look_again")
