"""One run for each issue that may have been given the label."""

from temporalio import workflow
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.issues import IssueActivities
    from tracefix.models.talk import Topic
    from workflows import policies


@workflow.defn
class IssueWorkflow:
    def __init__(self) -> None:
        self._has_news = False

    @workflow.run
    async def run(self, topic: Topic) -> str:
        while True:
            self._has_news = False
            result = await run(IssueActivities.read, topic, **policies.TRACKER)
            if not self._has_news:
                return result

    @workflow.signal
    def nudge(self) -> None:
        self._has_news = True
