"""Hands what the inbox has accepted to the workflows. Every step of it is safe to repeat."""

import asyncio
import logging
from typing import NoReturn

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from tracefix.config.service import Config
from tracefix.ledger import Ledger
from tracefix.ledger.entries import Lead
from tracefix.ledger.errors import News
from tracefix_app import schedules
from workflows.error import ErrorWorkflow
from workflows.inputs import ErrorRun
from workflows.intake import IntakeWorkflow

BATCH = 50
REST_SECONDS = 0.25
REST_AFTER_FAILURE_SECONDS = 2

log = logging.getLogger("tracefix")


class Forwarder:
    def __init__(self, client: Client, config: Config, ledger: Ledger) -> None:
        self._client, self._config, self._ledger = client, config, ledger
        self._task_queue = config.temporal.task_queue
        self._has_arranged_schedules = False

    async def run(self) -> NoReturn:
        while True:
            try:
                if await self._forward() < BATCH:
                    await asyncio.sleep(REST_SECONDS)
                if not self._has_arranged_schedules:
                    await schedules.arrange(self._client, self._config)
                    self._has_arranged_schedules = True
            except Exception as error:
                log.warning("Deliveries wait in the inbox, since forwarding failed: %s", error)
                await asyncio.sleep(REST_AFTER_FAILURE_SECONDS)

    async def _forward(self) -> int:
        """One batch. A failure is raised only after the rest of the batch has had its turn."""
        rates = {name: source.new_errors_a_minute for name, source in self._config.sources.items()}
        leads = await asyncio.to_thread(self._ledger.inbox.leads, BATCH)
        news = await asyncio.to_thread(self._ledger.errors.news, BATCH, rates)
        sent = [*map(self._follow, leads), *map(self._report, news)]
        for result in await asyncio.gather(*sent, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
        return len(sent)

    async def _follow(self, lead: Lead) -> None:
        try:
            await self._client.start_workflow(
                IntakeWorkflow.run,
                lead,
                id=f"intake/{lead.source}/{lead.issue.id}",
                task_queue=self._task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
        except RPCError as error:
            if error.status is not RPCStatusCode.INVALID_ARGUMENT:
                raise
            problem = f"Temporal refuses it: {error.message}"
            await asyncio.to_thread(self._ledger.inbox.set_aside, lead, problem)
        else:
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
