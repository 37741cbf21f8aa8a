"""Carries people's orders from the ledger to the workflows that they are about."""

import asyncio

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from activities.budget import tell_budget
from tracefix.ledger import Ledger
from tracefix.ledger.orders import OrderRecord
from tracefix.models.order import Answer, Command


async def deliver(client: Client, task_queue: str, ledger: Ledger, order: OrderRecord) -> None:
    try:
        if order.attempt is None:
            await tell_budget(client, task_queue, "look_again")
        else:
            record = await asyncio.to_thread(ledger.attempts.get, order.attempt)
            assert record, "the desk takes orders only for attempts that are on record"
            await _tell(client, record.attempt.workflow_id, order)
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        await asyncio.to_thread(ledger.orders.refuse, order.id, "The attempt had ended by then.")
    else:
        await asyncio.to_thread(ledger.orders.mark_delivered, order.id)


async def _tell(client: Client, workflow_id: str, order: OrderRecord) -> None:
    handle = client.get_workflow_handle(workflow_id)
    if order.command is Command.CANCEL:
        await handle.cancel()
    else:
        answer = Answer(who=order.who, why=order.why, diff=order.diff, order=order.id)
        await handle.signal(order.command.value, answer)
