"""Opens and closes an attempt's record."""

import logging
from itertools import count

from activities.step import Activities, step
from tracefix.forge import BRANCH_PREFIX
from tracefix.intake.mapping import map_frames
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Ending, Plan

log = logging.getLogger("tracefix")


class Closing(Value):
    attempt: Attempt
    ending: Ending
    verdict_turn: int | None


class AttemptActivities(Activities):
    @step("pin_base")
    def pin_base(self, attempt: Attempt) -> Plan:
        ledger, dossier = self.clients.ledger, self.clients.dossier(attempt)
        event = ledger.errors.event(attempt.error)
        ledger.attempts.begin(attempt, event.title)
        self.announce(attempt, "pinning the base commit")
        plan = dossier.plan.once(lambda: self._plan(attempt))
        tree = self.clients.codebase(attempt.error).tree(plan.commit)
        dossier.event.once(lambda: map_frames(event, tree.entries))
        return plan

    @step("record_ending")
    def record_ending(self, closing: Closing) -> Ending:
        """Adds the agent's analysis, which is worth keeping however the attempt ended."""
        attempt, ending = closing.attempt, closing.ending
        if closing.verdict_turn:
            verdict = self.clients.dossier(attempt).verdict(closing.verdict_turn)
            root_cause = self.clients.redactor.text(verdict.root_cause)[:20_000]
            ending = ending.model_copy(update={"root_cause": root_cause})
        self.clients.ledger.attempts.end(attempt, ending)
        log.info("%s: %s. %s", attempt.id, ending.outcome, ending.reason)
        return ending

    def _plan(self, attempt: Attempt) -> Plan:
        codebase, limits = self.clients.codebase(attempt.error), self.clients.config.limits
        base = codebase.base()
        # A branch can be left from before this ledger began. It is someone's work by now.
        names = (f"{BRANCH_PREFIX}{attempt.error.fingerprint}-{n}" for n in count(attempt.number))
        return Plan(
            base=base,
            commit=codebase.head(base),
            branch=next(name for name in names if codebase.forge.head(name) is None),
            publish=codebase.config.publish,
            turns=limits.turns,
            tokens=limits.tokens,
        )
