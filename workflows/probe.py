"""Follows one fix into production: a first reading, the deploy, the reading that counts, silence.

The ledger holds how far it has got, so a run ends whenever there is nothing to wait for.
"""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception
from temporalio.workflow import execute_activity_method as run

from workflows import readings

with workflow.unsafe.imports_passed_through():
    from activities.proofs import Due, ProofActivities
    from tracefix.models.attempt import Attempt
    from tracefix.models.proof import News
    from workflows import policies

AFTER_FAILURE = timedelta(minutes=15)


@workflow.defn
class ProbeWorkflow:
    def __init__(self) -> None:
        self._has_news = False

    @workflow.run
    async def run(self, attempt: Attempt) -> None:
        while True:
            self._has_news = False
            due = await self._look(attempt)
            if news := await readings.take(due.appointment) if due.appointment else due.news:
                await self._tell(news)
            elif due.look_at:
                with suppress(TimeoutError):
                    wait = max(due.look_at - workflow.now(), timedelta(seconds=0.1))
                    await workflow.wait_condition(
                        lambda: self._has_news, timeout=wait, timeout_summary="the next look"
                    )
            elif not self._has_news:
                return
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(attempt)

    @workflow.signal
    def nudge(self) -> None:
        self._has_news = True

    async def _look(self, attempt: Attempt) -> Due:
        try:
            return await run(ProofActivities.look, attempt, **policies.FORGE)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
        return Due(look_at=workflow.now() + AFTER_FAILURE)

    async def _tell(self, news: News) -> None:
        if news.verdict == "resolved":
            try:
                await run(ProofActivities.resolve, news, **policies.TRACKER)
            except ActivityError as error:
                reason = (
                    f"{news.reason} The tracker's issue is still open: {policies.explain(error)}"
                )
                news = news.model_copy(update={"reason": reason})
        with suppress(ActivityError):  # the log says why
            await run(
                ProofActivities.comment, news, **policies.titled(policies.FORGE, news.verdict)
            )
        if news.verdict != "first":
            await run(
                ProofActivities.report, news, **policies.titled(policies.LEDGER, news.verdict)
            )
