"""One run for each error: it counts, filters, triages and starts attempts.

Signals only edit memory, and one loop acts on it. The ledger keeps the standing between runs.
"""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError
from temporalio.workflow import execute_activity_method as run

from workflows.fix import FixWorkflow

with workflow.unsafe.imports_passed_through():
    from activities.errors import ErrorActivities, NewStanding, TriageRequest
    from tracefix.models.attempt import Attempt, Ending, Outcome
    from tracefix.models.error import Count, Decision, Standing, State, Triage
    from workflows import policies
    from workflows.inputs import ErrorRun, FixRequest

GROWTH = 10
"""A monitored error is triaged again once it has become this many times as frequent."""
CHECK_SECONDS = 60
"""How long an attempt that was terminated, and so cannot report back, goes unnoticed."""


@workflow.defn
class ErrorWorkflow:
    @workflow.init
    def __init__(self, start: ErrorRun) -> None:
        self._error, self._count = start.error, start.count
        self._standing = Standing()
        self._ending: Ending | None = None
        self._has_news = False

    @workflow.run
    async def run(self, start: ErrorRun) -> None:
        recalled = await run(ErrorActivities.recall, self._error, **policies.LEDGER)
        self._standing = recalled.standing
        while await self._news_within(recalled.idle_seconds):
            if self._ending:
                await self._learn_from(self._ending)
            elif not self._count.in_production:
                wanted = ", ".join(recalled.environments)
                await self._become(State.FILTERED, f"It was seen only outside: {wanted}.")
            elif needs_triage(self._standing, self._count):
                await self._triage(recalled.least_confidence)
            if workflow.info().is_continue_as_new_suggested() and not self._has_news:
                workflow.continue_as_new(ErrorRun(error=self._error, count=self._count))

    @workflow.signal
    def seen(self, count: Count) -> None:
        if count.occurrences > self._count.occurrences:
            self._count, self._has_news = count, True

    @workflow.signal
    def attempt_ended(self, ending: Ending) -> None:
        self._ending, self._has_news = ending, True

    @workflow.query
    def count(self) -> Count:
        return self._count

    @workflow.query
    def standing(self) -> Standing:
        return self._standing

    async def _news_within(self, seconds: float) -> bool:
        if self._standing.state is State.FIXING:
            await self._watch_attempt(min(seconds, CHECK_SECONDS))
            self._has_news = False
            return True  # the attempt reports back here, so this run may not close
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._has_news, timeout=seconds)
        has_news, self._has_news = self._has_news, False
        return has_news

    async def _watch_attempt(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._ending is not None, timeout=seconds)
        if self._ending is None:
            attempt = Attempt(error=self._error, number=self._standing.attempts)
            if ending := await run(ErrorActivities.check_attempt, attempt, **policies.LEDGER):
                self._ending = ending

    async def _triage(self, least_confidence: float) -> None:
        request = TriageRequest(error=self._error, occurrences=self._count.in_production)
        try:
            triage = await run(ErrorActivities.triage, request, **policies.TRIAGE)
        except ActivityError as error:
            await self._become(State.FAILED, policies.explain(error))
            return
        triage = tempered(triage, least_confidence)
        match triage.decision:
            case Decision.IGNORE:
                await self._ignore(triage)
            case Decision.MONITOR:
                await self._become(State.MONITORING, triage.reasoning, triage=triage)
            case Decision.FIX:
                await self._start_attempt(triage)

    async def _ignore(self, triage: Triage) -> None:
        await self._become(State.IGNORED, triage.reasoning, triage=triage)
        try:
            await run(ErrorActivities.mute, self._error, **policies.TRACKER)
        except ActivityError as error:
            reason = f"{triage.reasoning} It could not be muted: {policies.explain(error)}"
            await self._become(State.IGNORED, reason)

    async def _start_attempt(self, triage: Triage) -> None:
        if obstacle := await run(ErrorActivities.find_obstacle, self._error, **policies.LEDGER):
            await self._become(State.HELD, obstacle, triage=triage)
            return
        attempt = Attempt(error=self._error, number=self._standing.attempts + 1)
        await self._become(State.FIXING, triage.reasoning, triage=triage, attempts=attempt.number)
        with suppress(WorkflowAlreadyStartedError):
            await workflow.start_child_workflow(
                FixWorkflow.run,
                FixRequest(attempt=attempt, triage=triage),
                id=attempt.workflow_id,
                # So that a crash loop can make this run continue as new meanwhile.
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )

    async def _learn_from(self, ending: Ending) -> None:
        self._ending = None
        await self._become(state_after(ending.outcome), ending.reason)

    async def _become(self, state: State, reason: str, **more: object) -> None:
        standing = self._standing.model_copy(update={"state": state, "reason": reason, **more})
        if standing != self._standing:
            self._standing = standing
            new = NewStanding(error=self._error, standing=standing)
            await run(ErrorActivities.record, new, **policies.LEDGER)


def needs_triage(standing: Standing, count: Count) -> bool:
    if standing.state in (State.MONITORING, State.HELD) and standing.triage:
        return count.in_production >= standing.triage.occurrences * GROWTH
    return standing.state in (State.NEW, State.FILTERED, State.FAILED)


def tempered(triage: Triage, least_confidence: float) -> Triage:
    if triage.decision is not Decision.FIX or triage.confidence >= least_confidence:
        return triage
    doubt = f"Triage chose fix, but with a confidence below {least_confidence:g}."
    reasoning = f"{doubt} {triage.reasoning}"
    return triage.model_copy(update={"decision": Decision.MONITOR, "reasoning": reasoning})


def state_after(outcome: Outcome) -> State:
    states = {Outcome.PR_OPENED: State.PR_OPENED, Outcome.DRY_RUN: State.PROPOSED}
    return states.get(outcome, State.UNFIXED)
