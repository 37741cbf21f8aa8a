"""Tells a job's audit of its invocation, however that ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tracefix.sandbox import Invocation, Job, Outcome


@dataclass
class Ending:
    outcome: Outcome | None = None
    """For the provider to set, if it gets one."""


@contextmanager
def audited(job: Job, provider: str, image: str, network: str) -> Iterator[Ending]:
    ending, start = Ending(), time.monotonic()
    try:
        yield ending
    finally:
        outcome = ending.outcome
        job.audit(
            Invocation(
                provider=provider,
                image=image,
                network=network,
                command=job.command,
                exit_code=outcome.exit_code if outcome and not outcome.limit else None,
                seconds=time.monotonic() - start,
            )
        )
