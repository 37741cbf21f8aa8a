"""`step` for an activity that asks Temporal, whose client only an asynchronous one is given."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import NoReturn

from temporalio import activity

from activities.step import HEARTBEAT_SECONDS, In, Out, Owner, _failure

Work = Callable[[Owner, In], Awaitable[Out]]


def async_step(name: str) -> Callable[[Work[Owner, In, Out]], Work[Owner, In, Out]]:
    def define(work: Work[Owner, In, Out]) -> Work[Owner, In, Out]:
        @activity.defn(name=name)
        @functools.wraps(work)
        async def run(self: Owner, argument: In) -> Out:
            heartbeats = asyncio.create_task(_beat())
            try:
                return await work(self, argument)
            except Exception as error:
                raise _failure(name, error, self.clients.redactor.text) from None
            finally:
                heartbeats.cancel()

        return run

    return define


async def _beat() -> NoReturn:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
