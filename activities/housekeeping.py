"""Deletes what has been kept long enough."""

from datetime import timedelta

from activities.step import Activities, step
from tracefix.ledger.inbox import EntryState
from tracefix.ledger.tables import now

MOST_KEPT = {EntryState.DONE: 2_000_000, EntryState.SET_ASIDE: 2_000}


class HousekeepingActivities(Activities):
    @step("prune_inbox")
    def prune_inbox(self, state: EntryState) -> bool:
        """True if there may be more to prune."""
        before = now() - timedelta(days=self.clients.config.inbox.keep_days)
        return self.clients.ledger.inbox.prune(state, before, MOST_KEPT[state]) > 0
