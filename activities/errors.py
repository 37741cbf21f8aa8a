"""Remembers where an error stands, and triages it."""

import logging

from activities.step import Activities, step
from tracefix import triage
from tracefix.blobs import Slot
from tracefix.intake.mapping import map_frames
from tracefix.llm import Reply
from tracefix.models import Value
from tracefix.models.error import Decision, ErrorKey, Standing, Triage
from tracefix.models.usage import Usage

TRIAGE_TRIES = 2

log = logging.getLogger("tracefix")


class Recollection(Value):
    standing: Standing
    environments: list[str]
    idle_seconds: float


class NewStanding(Value):
    error: ErrorKey
    standing: Standing


class TriageRequest(Value):
    error: ErrorKey
    occurrences: int


class ErrorActivities(Activities):
    @step("recall_error")
    def recall(self, error: ErrorKey) -> Recollection:
        config = self.clients.config.triage
        return Recollection(
            standing=self.clients.ledger.errors.get(error).standing,
            environments=config.environments,
            idle_seconds=config.idle_seconds,
        )

    @step("record_standing")
    def record(self, new: NewStanding) -> None:
        self.clients.ledger.errors.set_standing(new.error, new.standing)
        log.info("%s: %s. %s", new.error.workflow_id, new.standing.state, new.standing.reason)

    @step("triage")
    def triage(self, request: TriageRequest) -> Triage:
        usage = Usage()
        for number in range(1, TRIAGE_TRIES + 1):
            key = f"{request.error.workflow_id}/triage/{request.occurrences}/{number}.json"
            reply = Slot(self.clients.blobs, key, Reply).once(lambda: self._ask(request))
            usage += reply.usage
            if answer := triage.read(reply, request.occurrences):
                reasoning = self.clients.redactor.text(answer.reasoning)
                return answer.model_copy(update={"reasoning": reasoning, "usage": usage})
        return Triage(
            decision=Decision.MONITOR,
            reasoning="The triage model gave no usable answer.",
            confidence=0,
            occurrences=request.occurrences,
            usage=usage,
        )

    def _ask(self, request: TriageRequest) -> Reply:
        clients, codebase = self.clients, self.clients.codebase(request.error)
        files = codebase.tree(codebase.head(codebase.base())).entries
        event = map_frames(clients.ledger.errors.event(request.error), files)
        return triage.ask(clients.model, clients.config.model.triage, event, request.occurrences)
