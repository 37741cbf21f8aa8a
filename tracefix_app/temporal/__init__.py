"""Reaches Temporal: the configured server, or else one that tracefix runs itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client

from tracefix.config.temporal import TemporalConfig
from tracefix_app.temporal import outside
from tracefix_app.temporal.embedded import Embedded


@dataclass(frozen=True)
class Temporal:
    client: Client
    ui_url: str | None


@asynccontextmanager
async def connect(config: TemporalConfig) -> AsyncIterator[Temporal]:
    if config.address:
        yield Temporal(await outside.connect(config.address, config.namespace), config.ui_url)
        return
    async with Embedded(config.namespace).joined() as (client, ui_url):
        yield Temporal(client, config.ui_url or ui_url)
