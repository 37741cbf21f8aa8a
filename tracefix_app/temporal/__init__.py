"""Reaches Temporal: the configured server, or else one that tracefix runs itself."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig

from tracefix.config.temporal import TemporalConfig
from tracefix_app.temporal.embedded import Embedded

log = logging.getLogger("tracefix")


@dataclass(frozen=True)
class Temporal:
    client: Client
    ui_url: str | None


@asynccontextmanager
async def connect(config: TemporalConfig) -> AsyncIterator[Temporal]:
    if config.address:
        yield Temporal(await _outside(config.address, config.namespace), config.ui_url)
        return
    async with Embedded(config.namespace).joined() as (client, ui_url):
        yield Temporal(client, config.ui_url or ui_url)


async def _outside(address: str, namespace: str) -> Client:
    """Waits for the server to come up. TLS and API keys come from Temporal's own settings."""
    options = ClientConfig.load_client_connect_config()
    options.update({"target_host": address, "namespace": namespace})
    while True:
        try:
            return await Client.connect(**options, data_converter=pydantic_data_converter)
        except RuntimeError:
            log.warning(
                "Temporal does not answer at %s; start it, or correct the address.", address
            )
            await asyncio.sleep(3)
