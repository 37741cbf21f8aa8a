"""The real sandbox. Its snapshots stay in the machine's cache, so a set-up is paid for once."""

import pytest

from tracefix.config.sandbox import SandboxConfig
from tracefix.sandbox.providers import open_sandbox


@pytest.fixture(scope="session")
def sandbox():
    return open_sandbox(SandboxConfig())
