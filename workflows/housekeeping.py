"""Started by a Schedule: deletes what has been kept long enough."""

from temporalio import workflow
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.housekeeping import HousekeepingActivities
    from tracefix.ledger.inbox import EntryState
    from workflows import policies


@workflow.defn
class HousekeepingWorkflow:
    @workflow.run
    async def run(self) -> None:
        for state in (EntryState.DONE, EntryState.SET_ASIDE):
            while await run(HousekeepingActivities.prune_inbox, state, **policies.LEDGER):
                pass
