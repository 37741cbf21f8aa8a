"""One run for each attempt: from a pinned commit to a draft pull request, or to a reason."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError, is_cancelled_exception
from temporalio.workflow import execute_activity_method as run

from workflows.approval import Approval
from workflows.leases import Leases
from workflows.progress import OutOfTime, Progress
from workflows.shields import to_the_end
from workflows.solving import Solver

with workflow.unsafe.imports_passed_through():
    from activities.attempts import AttemptActivities, Closing
    from activities.publishing import Account, Course, Publication, PublishingActivities
    from tracefix.markdown import prose
    from tracefix.models.attempt import Ending, Outcome, Proposal
    from tracefix.models.budget import Lease, Work
    from tracefix.models.order import Command
    from workflows import policies
    from workflows.inputs import FixRequest, Status

Job = Callable[[Solver], Awaitable[Proposal | Ending]]


@workflow.defn
class FixWorkflow:
    @workflow.init
    def __init__(self, request: FixRequest) -> None:
        self._request, self._attempt = request, request.attempt
        self._progress = Progress(request.attempt)
        self._leases = Leases(request.attempt.error, request.attempt.id)
        self._approval = Approval(self._progress)

    @workflow.run
    async def run(self, request: FixRequest) -> Ending:
        try:
            ending = await self._try()
        except (ActivityError, asyncio.CancelledError) as error:
            if isinstance(error, ActivityError) and not is_cancelled_exception(error):
                ending = self._progress.ending(Outcome.FAILED, policies.explain(error))
            else:
                ending = self._progress.ending(Outcome.CANCELLED, "The attempt was cancelled.")
        return await to_the_end(self._close(ending))

    @workflow.signal
    def lease_granted(self, lease: Lease) -> None:
        self._leases.hear(lease)

    # Typed by people, and a signal that did not fit a model would be dropped without a word.
    @workflow.signal
    def approve(self, answer: Any = None) -> None:
        self._approval.receive(Command.APPROVE, answer)

    @workflow.signal
    def reject(self, answer: Any = None) -> None:
        self._approval.receive(Command.REJECT, answer)

    @workflow.query
    def status(self) -> Status:
        return self._progress.status()

    async def _try(self) -> Ending:
        rules = await run(AttemptActivities.begin, self._attempt, **policies.LEDGER)
        self._progress.begin(rules)
        self._leases.own_terms = rules.terms if self._request.is_by_hand else None

        fix = await self._work(Work.ATTEMPT, Solver.solve)
        if not isinstance(fix, Ending):
            fix = await self._catch_up(fix)
        while not isinstance(fix, Ending):
            course = await self._describe(fix)
            if course.publish == "dry_run":
                return self._progress.ending(Outcome.DRY_RUN, self._evidence)
            if self._approval.is_needed(course):
                fix = await self._approval.obtain(fix, course) or fix
            else:
                fix = await self._publish(fix)
        return fix

    async def _publish(self, fix: Proposal) -> Proposal | Ending:
        """The fix comes back if the wait for its slot has changed what is to become of it."""
        self._progress.show("waiting", "for a pull request slot")
        async with self._leases.hold(Work.PULL_REQUEST) as slot:
            current = await self._catch_up(fix)
            if isinstance(current, Ending):
                return current
            course = await self._describe(current)
            if course.publish == "dry_run" or self._approval.is_needed(course):
                return current
            approval = self._approval.given if course.publish == "approve" else None
            final = Publication(proposal=current, approval=approval, takes_slot=slot.is_budgeted)
            options = self._progress.step("publishing", "push, and open the draft", policies.FORGE)
            pull = await to_the_end(run(PublishingActivities.open_pull_request, final, **options))
        where = {"branch": pull.branch, "pull_request": pull.url}
        return self._progress.ending(Outcome.PR_OPENED, self._evidence, **where)

    async def _catch_up(self, fix: Proposal) -> Proposal | Ending:
        head = await run(PublishingActivities.base_head, self._attempt, **policies.FORGE)
        if head == fix.commit:
            return fix
        moved = fix.model_copy(update={"commit": head})
        return await self._work(Work.RETEST, lambda solver: solver.retest(moved))

    async def _work(self, work: Work, job: Job) -> Proposal | Ending:
        """Under a lease, and for no longer than it lasts."""
        progress = self._progress
        while True:
            progress.show("waiting", "for the budget; `tracefix budget` shows what is left")
            async with self._leases.hold(work) as lease:
                solver = Solver(progress, lease)
                progress.work_under(lease)
                try:
                    return await job(solver)
                except (ActivityError, OutOfTime) as error:
                    is_late = isinstance(error, OutOfTime) or progress.is_out_of_time
                    if is_cancelled_exception(error) or not is_late:
                        raise
                    if not progress.has_slept_through:
                        return solver.stop_for_time()
                finally:
                    progress.work_under(None)

    async def _describe(self, fix: Proposal) -> Course:
        request = self._request
        account = Account(
            proposal=fix,
            turns=self._progress.turns,
            triage=request.triage,
            is_by_hand=request.is_by_hand,
        )
        return await run(PublishingActivities.describe, account, **policies.FORGE)

    async def _close(self, ending: Ending) -> Ending:
        progress = self._progress
        closing = Closing(attempt=self._attempt, ending=ending, verdict_turn=progress.verdict_turn)
        ending = await run(AttemptActivities.record_ending, closing, **policies.LEDGER)
        progress.usage = ending.usage
        progress.show("ended", f"`{ending.outcome}`. {prose(ending.reason[:1000])}", ending.outcome)
        if parent := workflow.info().parent:
            # By id alone, to reach the parent's current run. Someone may have terminated it.
            with suppress(FailureError):
                handle = workflow.get_external_workflow_handle(parent.workflow_id)
                await handle.signal("attempt_ended", ending)
        return ending

    @property
    def _evidence(self) -> str:
        return self._progress.judged[-1][1].reason
