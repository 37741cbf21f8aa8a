"""One run for each tracker issue whose webhook carried no event."""

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.intake import DeadEnd, IntakeActivities
    from tracefix.ledger.entries import Lead
    from workflows import policies


@workflow.defn
class IntakeWorkflow:
    @workflow.run
    async def run(self, lead: Lead) -> None:
        try:
            await run(IntakeActivities.fetch_event, lead, **policies.TRACKER)
        except ActivityError as error:
            dead_end = DeadEnd(lead=lead, problem=policies.explain(error))
            await run(IntakeActivities.set_aside, dead_end, **policies.LEDGER)
