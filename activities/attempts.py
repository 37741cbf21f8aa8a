"""Opens and closes an attempt's record."""

import logging
from itertools import count

from activities import anchors, notices
from activities.step import Activities, step
from tracefix import stocktaking, telemetry
from tracefix.config.repos import HostedRepo
from tracefix.dossier import Text
from tracefix.forge import BRANCH_PREFIX
from tracefix.intake.mapping import map_frames
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Ending, Outcome, Plan
from tracefix.models.budget import Terms, Work
from tracefix.models.dispatch import Dispatch
from tracefix.models.event import ErrorEvent
from tracefix.models.follow_up import Errand, FollowUp
from tracefix.models.order import Command
from tracefix.models.proof import Anchor
from tracefix.models.pull import PullState
from tracefix.templates import render

log = logging.getLogger("tracefix")


class Closing(Value):
    attempt: Attempt
    ending: Ending
    verdict_turn: int | None


class Rules(Value):
    """What an attempt settles at its start, so that a changed configuration cannot derail it."""

    turns: int
    terms: dict[Work, Terms]
    is_searchable: bool
    agent: str
    has_issues: bool
    opens_issue: bool


class AttemptActivities(Activities):
    @step("begin_attempt")
    def begin(self, attempt: Attempt) -> Rules:
        clients, ledger = self.clients, self.clients.ledger
        if not attempt.is_follow_up:  # that was begun by whoever found it
            ledger.attempts.begin(attempt, ledger.errors.get(attempt.error).title)
        repo = clients.config.repos.get(attempt.error.repository)
        return Rules(
            turns=clients.config.limits.turns,
            terms=stocktaking.terms(clients.config),
            is_searchable=clients.is_searchable,
            agent=clients.config.agent_of(attempt.error.repository).kind,
            has_issues=isinstance(repo, HostedRepo),
            opens_issue=isinstance(repo, HostedRepo) and repo.open_issues,
        )

    @step("pin_base")
    def pin_base(self, attempt: Attempt) -> Plan:
        dossier = self.clients.dossier(attempt)
        self.announce(attempt, "pinning the base commit")
        if follow_up := self.clients.follow_up(attempt):
            return self._pin_pull_request(attempt, follow_up)
        plan = dossier.plan.once(lambda: self._plan(attempt))
        tree = self.clients.codebase(attempt.error).tree(plan.commit)
        dispatch = next(reversed(self.clients.ledger.dispatches.taken_for(attempt.error)), None)
        event = self.clients.ledger.errors.event(attempt.error)
        if dispatch and dispatch.report:
            event = event.model_copy(update={"report": dispatch.report})
        dossier.event.once(lambda: map_frames(event, tree.entries))
        anchors.anchor(self.clients, attempt, tree, dispatch)
        dossier.background.once(lambda: Text(text=self._background(attempt, dispatch)))
        return plan

    @step("record_ending")
    def record_ending(self, closing: Closing) -> Ending:
        """Adds the agent's analysis, which is worth keeping however the attempt ended."""
        attempt, ledger = closing.attempt, self.clients.ledger
        ending = closing.ending.model_copy(update={"usage": ledger.spend.on_attempt(attempt.id)})
        if closing.verdict_turn:
            verdict = self.clients.dossier(attempt).verdict(closing.verdict_turn)
            root_cause = self.clients.redactor.text(verdict.root_cause)[:20_000]
            ending = ending.model_copy(update={"root_cause": root_cause})
        if ending.proposal:
            warnings = self.clients.dossier(attempt).report(ending.proposal).spec_warnings
            ending = ending.model_copy(update={"spec_validation_warnings": warnings})
        for order in ledger.orders.about(attempt.id):
            if order.command is Command.CANCEL and ending.outcome is Outcome.CANCELLED:
                ending = ending.model_copy(update={"reason": order.said("Cancelled")})
        notices.of_ending(self.clients, attempt, ending)
        ledger.attempts.end(attempt, ending)
        labels = {"repository": attempt.error.repository, "level": ending.level or "none"}
        telemetry.outcomes.add(1, labels | {"outcome": ending.outcome})
        log.info("%s: %s. %s", attempt.id, ending.outcome, ending.reason)
        return ending

    def _pin_pull_request(self, attempt: Attempt, follow_up: FollowUp) -> Plan:
        """A refresh is judged as the fix that it is. Otherwise the gate distrusts the hearsay."""
        dossier, pull = self.clients.dossier(attempt), follow_up.pull
        if follow_up.errand is Errand.REFRESH and follow_up.origin:
            base, event = pull.base, self.clients.dossier(follow_up.origin).event.read()
        else:
            base, event = pull.branch, ErrorEvent(type="", message=follow_up.hearsay)
        if pull.is_fork and (talk := self.clients.codebase(attempt.error).talk):
            talk.pull(pull.number)  # this worker may not have its commits
        dossier.event.once(lambda: event)
        if follow_up.origin and (action := self.clients.dossier(follow_up.origin).action()):
            dossier.anchor.once(lambda: Anchor(action=action))
            self.clients.ledger.attempts.set_action(attempt, action.id)
        return dossier.plan.once(
            lambda: Plan(base=base, commit=follow_up.commit, branch=pull.branch)
        )

    def _background(self, attempt: Attempt, dispatch: Dispatch | None) -> str:
        def diff_of(earlier: Attempt) -> str:
            record = self.clients.ledger.attempts.get(earlier.id)
            proposal = record.ending.proposal if record and record.ending else None
            diff = self.clients.dossier(earlier).diff(proposal).get() if proposal else None
            return diff.text if diff else ""

        records = self.clients.ledger.pulls.of(attempt.error)
        closed = [record for record in records if record.state is PullState.CLOSED][-3:]
        pulls = [(record, diff_of(record.pull.attempt)) for record in closed]
        proofs = [proof for proof in self.clients.ledger.proofs.of(attempt.error) if proof.failure]
        failed = [(proof.failure, diff_of(proof.attempt)) for proof in proofs[-3:]]
        return render("background", pulls=pulls, failed=failed, dispatch=dispatch)

    def _plan(self, attempt: Attempt) -> Plan:
        codebase = self.clients.codebase(attempt.error)
        base = codebase.base()
        # A branch can be left from before this ledger began. It is someone's work by now.
        names = (f"{BRANCH_PREFIX}{attempt.error.fingerprint}-{n}" for n in count(attempt.number))
        return Plan(
            base=base,
            commit=codebase.head(base),
            branch=next(name for name in names if codebase.forge.head(name) is None),
        )
