"""Fetches the event behind a webhook that carried none."""

from activities.step import Activities, step
from tracefix.errors import InputError
from tracefix.ledger.inbox import Lead
from tracefix.models import Value


class DeadEnd(Value):
    lead: Lead
    problem: str


class IntakeActivities(Activities):
    @step("fetch_event")
    def fetch_event(self, lead: Lead) -> None:
        reception = self.clients.reception
        if lead.source not in reception.sources:
            raise InputError(f"[sources.{lead.source}] has left the configuration; put it back.")
        event = reception.sources[lead.source].fetch(lead.issue)
        self.clients.ledger.inbox.accept([reception.occurrence(lead.source, event)])

    @step("set_aside")
    def set_aside(self, dead_end: DeadEnd) -> None:
        self.clients.ledger.inbox.set_aside(dead_end.lead, dead_end.problem)
