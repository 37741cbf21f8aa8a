"""Hands what the inbox has accepted to the workflows. Every step of it is safe to repeat."""

import asyncio
import logging
from typing import NoReturn

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from tracefix.ledger import Ledger
from tracefix.ledger.errors import News
from tracefix.ledger.inbox import Lead
from workflows.error import ErrorRun, ErrorWorkflow
from workflows.intake import IntakeWorkflow

BATCH = 50
REST_SECONDS = 0.25
REST_AFTER_FAILURE_SECONDS = 2

log = logging.getLogger("tracefix")


class Forwarder:
    def __init__(self, client: Client, task_queue: str, ledger: Ledger) -> None:
        self._client, self._task_queue, self._ledger = client, task_queue, ledger

    async def run(self) -> NoReturn:
        while True:
            try:
                if await self.forward() < BATCH:
                    await asyncio.sleep(REST_SECONDS)
            except Exception as error:
                log.warning("Deliveries wait in the inbox, since forwarding failed: %s", error)
                await asyncio.sleep(REST_AFTER_FAILURE_SECONDS)

    async def forward(self) -> int:
        """One batch. A failure is raised only after the rest of the batch has had its turn."""
        leads = await asyncio.to_thread(self._ledger.inbox.leads, BATCH)
        news = await asyncio.to_thread(self._ledger.errors.news, BATCH)
        sent = [*map(self._follow, leads), *map(self._report, news)]
        for result in await asyncio.gather(*sent, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
        return len(sent)

    async def _follow(self, lead: Lead) -> None:
        await self._client.start_workflow(
            IntakeWorkflow.run,
            lead,
            id=f"intake/{lead.source}/{lead.issue.id}",
            task_queue=self._task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
        await asyncio.to_thread(self._ledger.inbox.mark_forwarded, lead)

    async def _report(self, news: News) -> None:
        await self._client.start_workflow(
            ErrorWorkflow.run,
            ErrorRun(error=news.key),
            id=news.key.workflow_id,
            task_queue=self._task_queue,
            start_signal="seen",
            start_signal_args=[news.count],
        )
        await asyncio.to_thread(self._ledger.errors.mark_forwarded, news)
