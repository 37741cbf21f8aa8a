"""Turns the configuration into a sandbox."""

from tracefix import places
from tracefix.config.sandbox import SandboxConfig
from tracefix.sandbox import Sandbox
from tracefix.sandbox.bubblewrap import Bubblewrap


def open_sandbox(config: SandboxConfig) -> Sandbox:
    return Bubblewrap(config, places.cache() / "sandbox")
