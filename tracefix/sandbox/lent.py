"""What the configuration lends a job, whichever provider runs it."""

from pathlib import Path

from tracefix.config.sandbox import SandboxConfig
from tracefix.errors import InputError
from tracefix.sandbox import Job


def variables(config: SandboxConfig, job: Job) -> dict[str, str]:
    """For a test run. Set-up never gets `env`."""
    configured = {name: value.get_secret_value() for name, value in config.env.items()}
    return {**configured, **job.variables}


def mounts(config: SandboxConfig) -> list[Path]:
    paths = [Path(each) for each in config.mounts]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; create it, or correct sandbox.mounts.")
    return paths
