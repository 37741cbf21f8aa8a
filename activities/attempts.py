"""Opens and closes an attempt's record."""

import logging
from itertools import count

from activities import notices
from activities.step import Activities, step
from tracefix import stocktaking, telemetry
from tracefix.forge import BRANCH_PREFIX
from tracefix.intake.mapping import map_frames
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Ending, Outcome, Plan
from tracefix.models.budget import Terms, Work
from tracefix.models.order import Command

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


class AttemptActivities(Activities):
    @step("begin_attempt")
    def begin(self, attempt: Attempt) -> Rules:
        clients, ledger = self.clients, self.clients.ledger
        ledger.attempts.begin(attempt, ledger.errors.get(attempt.error).title)
        return Rules(
            turns=clients.config.limits.turns,
            terms=stocktaking.terms(clients.config),
            is_searchable=clients.is_searchable,
            agent=clients.config.agent_of(attempt.error.repository).kind,
        )

    @step("pin_base")
    def pin_base(self, attempt: Attempt) -> Plan:
        ledger, dossier = self.clients.ledger, self.clients.dossier(attempt)
        event = ledger.errors.event(attempt.error)
        self.announce(attempt, "pinning the base commit")
        plan = dossier.plan.once(lambda: self._plan(attempt))
        tree = self.clients.codebase(attempt.error).tree(plan.commit)
        dossier.event.once(lambda: map_frames(event, tree.entries))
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
        for order in ledger.orders.about(attempt.id):
            if order.command is Command.CANCEL and ending.outcome is Outcome.CANCELLED:
                ending = ending.model_copy(update={"reason": order.said("Cancelled")})
        notices.of_ending(self.clients, attempt, ending)
        ledger.attempts.end(attempt, ending)
        labels = {"repository": attempt.error.repository, "level": ending.level or "none"}
        telemetry.outcomes.add(1, labels | {"outcome": ending.outcome})
        log.info("%s: %s. %s", attempt.id, ending.outcome, ending.reason)
        return ending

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
