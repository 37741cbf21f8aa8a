"""Remembers where an error stands, and triages it."""

import asyncio
import logging

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from activities.step import Activities, step
from tracefix import triage
from tracefix.blobs import Slot
from tracefix.config.sources import TrackerSource
from tracefix.intake.mapping import map_frames
from tracefix.llm import Reply
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Ending, Outcome
from tracefix.models.error import Decision, ErrorKey, Standing, Triage
from tracefix.models.usage import Usage

TRIAGE_TRIES = 2

log = logging.getLogger("tracefix")


class Recollection(Value):
    standing: Standing
    environments: list[str]
    idle_seconds: float
    least_confidence: float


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
            least_confidence=config.confidence,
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

    @step("find_obstacle")
    def find_obstacle(self, error: ErrorKey) -> str | None:
        """Why no attempt may start by itself, whatever triage says."""
        errors = self.clients.ledger.errors
        name, event = errors.get(error).source, errors.event(error)
        source = self.clients.config.sources.get(name)
        if event.has_trace or (source and source.fix_without_trace):
            return None
        return (
            "Triage chose fix, but with no stack trace a fix can be neither found nor proven. "
            f"To try anyway, set fix_without_trace under [sources.{name}]."
        )

    @step("mute_issue")
    def mute(self, error: ErrorKey) -> None:
        clients = self.clients
        issue = clients.ledger.errors.event(error).issue
        source = issue and clients.config.sources.get(issue.source)
        may_write = clients.codebase(error).config.publish != "dry_run"
        if issue and isinstance(source, TrackerSource) and source.mute_ignored and may_write:
            reason = clients.ledger.errors.get(error).standing.reason
            clients.reception.trackers[issue.source].mute(issue, reason)

    # Not a `step`: only an asynchronous activity is given Temporal's client.
    @activity.defn(name="check_attempt")
    async def check_attempt(self, attempt: Attempt) -> Ending | None:
        """How the attempt ended, or None while it runs."""
        try:
            run = await activity.client().get_workflow_handle(attempt.workflow_id).describe()
            if run.status is WorkflowExecutionStatus.RUNNING:
                return None
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
        return await asyncio.to_thread(self._close, attempt)

    def _close(self, attempt: Attempt) -> Ending:
        """An ending that the attempt recorded itself stands."""
        attempts = self.clients.ledger.attempts
        stopped = Ending(outcome=Outcome.CANCELLED, reason="The attempt was stopped in Temporal.")
        attempts.end(attempt, stopped)
        record = attempts.get(attempt.id)
        return (record and record.ending) or stopped

    def _ask(self, request: TriageRequest) -> Reply:
        clients, codebase = self.clients, self.clients.codebase(request.error)
        files = codebase.tree(codebase.head(codebase.base())).entries
        event = map_frames(clients.ledger.errors.event(request.error), files)
        return triage.ask(clients.model, clients.config.model.triage, event, request.occurrences)
