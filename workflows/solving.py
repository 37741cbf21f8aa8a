"""The part of an attempt that needs a lease: the sandbox, the agent's turns and the gate."""

from temporalio import workflow
from temporalio.workflow import execute_activity_method as run

from workflows.progress import OutOfTime, Progress

with workflow.unsafe.imports_passed_through():
    from activities.agent import AgentActivities, Asked
    from activities.attempts import AttemptActivities
    from activities.gate import GateActivities, Judgement, Review
    from tracefix.models.attempt import Ending, Outcome, Proposal, Site, Turn
    from tracefix.models.budget import Amount, Lease, Work
    from tracefix.models.gate import Tally
    from workflows import policies

SECOND_CHANCES = 2
"""How often a patch that the gate rejects goes back to the agent."""


class Solver:
    def __init__(self, progress: Progress, lease: Lease) -> None:
        self._progress, self._lease = progress, lease
        self._step, self._attempt = progress.step, progress.attempt
        self._baseline: Tally | None = None
        self._next_costs = Amount()

    async def solve(self) -> Proposal | Ending:
        """Under a second lease it begins again, and passes through the stored turns for free."""
        self._progress.turns, self._progress.judged = 0, []
        options = self._step("sandbox", "pin the base", policies.FORGE)
        plan = await run(AttemptActivities.pin_base, self._attempt, **options)
        await self._prepare(plan.commit)
        return await self._let_the_agent_work(plan.commit)

    async def retest(self, fix: Proposal) -> Proposal | Ending:
        """The same edits, on a base that has moved."""
        moved = f"The base moved to {fix.commit[:12]}."
        if mismatch := await self._apply(fix):
            return self._progress.ending(Outcome.STALE, f"{moved} {mismatch}")
        await self._prepare(fix.commit)
        judgement = await self._judge(fix)
        if isinstance(judgement, Ending):
            return judgement
        if not judgement.is_accepted:
            return self._progress.ending(Outcome.REJECTED, f"{moved} {judgement.reason}")
        return fix

    def stop_for_time(self) -> Proposal | Ending:
        minutes = self._progress.rules.terms[self._lease.work].seconds / 60
        reason = f"The attempt reached its limit of {minutes:g} minutes."
        if self._lease.work is Work.RETEST:
            return self._progress.ending(Outcome.OVER_BUDGET, reason)
        return self._settle(Outcome.OVER_BUDGET, reason)

    async def _prepare(self, commit: str) -> None:
        site = Site(attempt=self._attempt, commit=commit)
        options = self._step("sandbox", "install the dependencies", policies.SANDBOX)
        if await run(GateActivities.spawn_sandbox, site, **options):
            options = self._step("sandbox", "run the tests before any change", policies.SANDBOX)
            self._baseline = await run(GateActivities.baseline_tests, site, **options)

    async def _let_the_agent_work(self, commit: str) -> Proposal | Ending:
        """Turn after turn, until the gate accepts a fix or there is a reason to stop."""
        progress, refusal = self._progress, None
        cap = f"{progress.rules.turns} turns"
        while progress.turns < progress.rules.turns:
            turn = self._next_turn(commit, refusal)
            asked = await self._ask_the_model(turn)
            if asked.cap:
                cap = _describe_cap(asked.cap, self._lease.amount)
                break
            can_fix, refusal = await self._run_tools(turn, asked.summary), None
            if can_fix is None:
                continue
            fix = Proposal(attempt=self._attempt, commit=commit, turn=turn.number)
            if not can_fix:
                why = await run(AgentActivities.explain_no_fix, fix, **policies.LEDGER)
                return self._settle(Outcome.CANNOT_FIX, why)
            if refusal := await self._apply(fix):
                continue
            judgement = await self._judge(fix)
            if isinstance(judgement, Ending):
                return judgement
            if not goes_back([judgement for _, judgement in progress.judged]):
                return self._settle(Outcome.REJECTED, judgement.reason)
            refusal = judgement.feedback
        refused = f" Its last verdict was refused: {refusal}" if refusal else ""
        return self._settle(Outcome.OVER_BUDGET, f"The agent reached its limit of {cap}.{refused}")

    def _next_turn(self, commit: str, refusal: str | None) -> Turn:
        progress = self._progress
        turns_left, costs = progress.rules.turns - progress.turns, self._next_costs
        return Turn(
            attempt=self._attempt,
            commit=commit,
            number=progress.turns + 1,
            turns_left=turns_left,
            left=progress.left,
            lease=self._lease,
            is_nearly_last=turns_left <= 2 or not progress.left.covers(costs + costs),
            baseline=self._baseline,
            refusal=refusal,
        )

    async def _ask_the_model(self, turn: Turn) -> Asked:
        options = self._step("agent", f"turn {turn.number}: ask the model", policies.MODEL)
        asked = await run(AgentActivities.ask_model, turn, **options)
        self._progress.usage, self._next_costs = asked.usage, asked.next_costs
        if asked.cap == "minutes":
            raise OutOfTime
        if asked.cap is None:
            self._progress.turns = turn.number
        return asked

    async def _run_tools(self, turn: Turn, summary: str) -> bool | None:
        """None until the agent gives a verdict."""
        this_turn = Proposal(attempt=turn.attempt, commit=turn.commit, turn=turn.number)
        options = self._step("agent", f"turn {turn.number}: {summary}", policies.SANDBOX)
        can_fix = await run(AgentActivities.run_tools, this_turn, **options)
        if can_fix is not None:
            self._progress.verdict_turn = turn.number
        return can_fix

    async def _apply(self, fix: Proposal) -> str | None:
        options = self._step("gate", "apply the edits", policies.FORGE)
        return await run(GateActivities.apply_edits, fix, **options)

    async def _judge(self, fix: Proposal) -> Judgement | Ending:
        """An Ending if the bug turns out to have a fix already."""
        progress, options = self._progress, self._step("gate", "test the fix", policies.SANDBOX)
        judgement = await run(GateActivities.gate, fix, **options)
        options = self._step("gate", "look for a fix that exists", policies.SANDBOX)
        if found := await run(GateActivities.find_existing_fix, fix, **options):
            return progress.ending(found.outcome, found.reason, pull_request=found.url, level=None)
        if judgement.is_accepted:
            options = self._step("gate", "review by a second model", policies.MODEL)
            review = Review(proposal=fix, lease=self._lease)
            judgement = await run(GateActivities.review, review, **options)
            progress.usage = judgement.usage
        progress.judged.append((fix, judgement))
        return judgement

    def _settle(self, outcome: Outcome, reason: str) -> Proposal | Ending:
        """The last patch that the gate saw decides, whatever the agent did after it."""
        progress = self._progress
        if not progress.judged:
            return progress.ending(outcome, reason)
        fix, judgement = progress.judged[-1]
        if not judgement.is_accepted:
            return progress.ending(Outcome.REJECTED, judgement.reason)
        progress.verdict_turn = fix.turn
        return fix


def goes_back(judgements: list[Judgement]) -> bool:
    """A refused patch gets its second chances, and a weak test is asked to be sharper once."""
    *earlier, last = judgements
    if last.is_accepted:
        return last.could_be_sharper and not any(one.is_accepted for one in earlier)
    return sum(not one.is_accepted for one in earlier) < SECOND_CHANCES


def _describe_cap(cap: str, allowed: Amount) -> str:
    amounts = {"tokens": f"{allowed.tokens:,} tokens", "dollars": f"${allowed.dollars:g}"}
    return f"{amounts[cap]}, which one more turn could have passed"
