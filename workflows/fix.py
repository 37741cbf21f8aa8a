"""One run for each attempt: from a pinned commit to a draft pull request, or to a reason."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError, is_cancelled_exception
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.agent import AgentActivities
    from activities.attempts import AttemptActivities, Closing
    from activities.gate import GateActivities, Judgement
    from activities.publishing import Account, PublishingActivities
    from tracefix.models.attempt import Ending, Outcome, Plan, Proposal, Site, Turn
    from tracefix.models.gate import Tally
    from tracefix.models.usage import Usage
    from workflows import policies
    from workflows.inputs import FixRequest

SECOND_CHANCES = 2
"""How often a patch that the gate rejects goes back to the agent."""


@workflow.defn
class FixWorkflow:
    @workflow.init
    def __init__(self, request: FixRequest) -> None:
        self._attempt, self._triage = request.attempt, request.triage
        self._baseline: Tally | None = None
        self._turns = 0
        self._usage = Usage()
        self._last_turn_tokens = 0
        self._verdict_turn: int | None = None
        self._judged: list[tuple[Proposal, Judgement]] = []

    @workflow.run
    async def run(self, request: FixRequest) -> Ending:
        try:
            ending = await self._try()
        except (ActivityError, asyncio.CancelledError) as error:
            if isinstance(error, ActivityError) and not is_cancelled_exception(error):
                ending = self._ending(Outcome.FAILED, policies.explain(error))
            else:
                ending = self._ending(Outcome.CANCELLED, "The attempt was cancelled.")
        closing = Closing(attempt=self._attempt, ending=ending, verdict_turn=self._verdict_turn)
        ending = await run(AttemptActivities.record_ending, closing, **policies.LEDGER)
        await _tell_parent(ending)
        return ending

    async def _try(self) -> Ending:
        plan = await run(AttemptActivities.pin_base, self._attempt, **policies.FORGE)
        await self._prepare(plan.commit)
        fix = await self._let_the_agent_work(plan)
        if isinstance(fix, Ending):
            return fix

        head = await run(PublishingActivities.base_head, self._attempt, **policies.FORGE)
        if head != fix.commit:
            fix, moved = fix.model_copy(update={"commit": head}), f"The base moved to {head[:12]}."
            if mismatch := await run(GateActivities.apply_edits, fix, **policies.FORGE):
                return self._ending(Outcome.STALE, f"{moved} {mismatch}")
            await self._prepare(head)
            judgement = await self._judge(fix)
            if isinstance(judgement, Ending):
                return judgement
            if not judgement.is_accepted:
                return self._ending(Outcome.REJECTED, f"{moved} {judgement.reason}")

        return await self._publish(plan, fix)

    async def _prepare(self, commit: str) -> None:
        site = Site(attempt=self._attempt, commit=commit)
        if await run(GateActivities.spawn_sandbox, site, **policies.SANDBOX):
            self._baseline = await run(GateActivities.baseline_tests, site, **policies.SANDBOX)

    async def _let_the_agent_work(self, plan: Plan) -> Proposal | Ending:
        """Turn after turn, until the gate accepts a fix or there is a reason to stop."""
        refusal = None
        while self._turns < plan.turns and self._usage.tokens < plan.tokens:
            can_fix, refusal = await self._take_turn(plan, refusal), None
            if can_fix is None:
                continue
            fix = Proposal(attempt=self._attempt, commit=plan.commit, turn=self._turns)
            if not can_fix:
                why = await run(AgentActivities.explain_no_fix, fix, **policies.LEDGER)
                return self._settle(Outcome.CANNOT_FIX, why)
            if refusal := await run(GateActivities.apply_edits, fix, **policies.FORGE):
                continue
            judgement = await self._judge(fix)
            if isinstance(judgement, Ending):
                return judgement
            if not goes_back([judgement for _, judgement in self._judged]):
                return self._settle(Outcome.REJECTED, judgement.reason)
            refusal = judgement.feedback
        cap = f"{plan.turns} turns" if self._turns >= plan.turns else f"{plan.tokens:,} tokens"
        refused = f" Its last verdict was refused: {refusal}" if refusal else ""
        return self._settle(Outcome.OVER_BUDGET, f"The agent used its {cap}.{refused}")

    async def _take_turn(self, plan: Plan, refusal: str | None) -> bool | None:
        turns_left, tokens_left = plan.turns - self._turns, plan.tokens - self._usage.tokens
        turn = Turn(
            attempt=self._attempt,
            commit=plan.commit,
            number=self._turns + 1,
            turns_left=turns_left,
            tokens_left=tokens_left,
            is_nearly_last=turns_left <= 2 or tokens_left <= 2 * self._last_turn_tokens,
            baseline=self._baseline,
            refusal=refusal,
        )
        summary = f"turn {turn.number}"
        taken = await run(AgentActivities.take_turn, turn, **policies.TURN | {"summary": summary})
        self._turns = turn.number
        self._usage += taken.usage
        self._last_turn_tokens = taken.usage.tokens
        if taken.can_fix is not None:
            self._verdict_turn = turn.number
        return taken.can_fix

    async def _judge(self, fix: Proposal) -> Judgement | Ending:
        """An Ending if the bug turns out to have a fix already."""
        is_new = all(earlier.turn != fix.turn for earlier, _ in self._judged)
        judgement = await run(GateActivities.gate, fix, **policies.SANDBOX)
        if existing := await run(GateActivities.find_existing_fix, fix, **policies.SANDBOX):
            ending = self._ending(existing.outcome, existing.reason)
            return ending.model_copy(update={"pull_request": existing.url, "level": None})
        if judgement.is_accepted:
            judgement = await run(GateActivities.review, fix, **policies.TURN)
            self._usage += judgement.usage if is_new else Usage()
        self._judged.append((fix, judgement))
        return judgement

    async def _publish(self, plan: Plan, fix: Proposal) -> Ending:
        usage = self._usage + self._triage.usage if self._triage else self._usage
        account = Account(proposal=fix, triage=self._triage, usage=usage)
        await run(PublishingActivities.describe, account, **policies.LEDGER)
        reason = self._judged[-1][1].reason
        if plan.publish == "dry_run":
            return self._ending(Outcome.DRY_RUN, reason)
        opened = await run(PublishingActivities.open_pull_request, fix, **policies.FORGE)
        ending = self._ending(Outcome.PR_OPENED, reason)
        return ending.model_copy(update={"branch": plan.branch, "pull_request": opened.url})

    def _settle(self, outcome: Outcome, reason: str) -> Proposal | Ending:
        """The last patch that the gate saw decides, whatever the agent did after it."""
        if not self._judged:
            return self._ending(outcome, reason)
        fix, judgement = self._judged[-1]
        if not judgement.is_accepted:
            return self._ending(Outcome.REJECTED, judgement.reason)
        self._verdict_turn = fix.turn
        return fix

    def _ending(self, outcome: Outcome, reason: str) -> Ending:
        proposal, judgement = self._judged[-1] if self._judged else (None, None)
        return Ending(
            outcome=outcome,
            reason=reason,
            level=judgement.level if judgement else None,
            proposal=proposal,
            turns=self._turns,
            usage=self._usage,
        )


def goes_back(judgements: list[Judgement]) -> bool:
    """A refused patch gets its second chances, and a weak test is asked to be sharper once."""
    *earlier, last = judgements
    if last.is_accepted:
        return last.could_be_sharper and not any(one.is_accepted for one in earlier)
    return sum(not one.is_accepted for one in earlier) < SECOND_CHANCES


async def _tell_parent(ending: Ending) -> None:
    if parent := workflow.info().parent:
        # By id alone, to reach the parent's current run. Someone may have terminated it.
        with suppress(FailureError):
            handle = workflow.get_external_workflow_handle(parent.workflow_id)
            await handle.signal("attempt_ended", ending)
