"""What the worker asks of a test run, and the file in which the probes answer."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ORDERS = json.loads(Path(__file__).with_name("orders.json").read_bytes())
REPO: str = _ORDERS["repo"]
SELECTION: list[str] = _ORDERS["selection"]
_RECORDING = "TRACEFIX_RECORDING"


def is_recording() -> bool:
    """Whether a runner is at work already. One that a test starts is no part of the suite."""
    return _RECORDING in os.environ


@contextmanager
def recording(runner: str) -> Iterator[Report]:
    os.environ[_RECORDING] = runner
    # Opened once and unbuffered: tests replace `open`, and a crash must not lose what came before.
    report = Report(os.open(_ORDERS["report"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600))
    report.write(started=runner)
    try:
        yield report
    finally:
        os.environ.pop(_RECORDING, None)
        os.close(report.descriptor)


class Report:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._write, self._encode = os.write, json.JSONEncoder(ensure_ascii=False).encode

    def write(self, **fields: str | None) -> None:
        self._write(self.descriptor, f"{self._encode(fields)}\n".encode(errors="replace"))

    def result(self, test: str, status: str, detail: str = "") -> None:
        self.write(id=test, status=status, detail=detail[-4000:])
