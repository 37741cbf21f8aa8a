"""The `[sandbox]` table. A repository's own `[repos.NAME.sandbox]` overrides it key by key."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt, SecretStr

from tracefix.config.section import Secret, Section


class SandboxConfig(Section):
    provider: Literal["bubblewrap", "container", "e2b", "none"] | None = None
    """Unset: bubblewrap on Linux, a container elsewhere. With `none`, no code is ever run."""

    setup_seconds: PositiveFloat = 1200
    test_seconds: PositiveFloat = 900
    memory_megabytes: PositiveInt = 4096
    processes: PositiveInt = 1024
    output_megabytes: PositiveInt = 32
    """For what one command prints, and for each report that it writes."""
    cache_gigabytes: PositiveFloat = 20
    """Past it, the snapshots that were used longest ago are deleted."""

    indexes: list[str] = []
    """Hosts that set-up may reach, beside the public registries and this machine's own mirrors."""
    forwards: dict[int, str] = {}
    """A loopback port inside the sandbox, and the HOST:PORT that tests reach through it."""
    mounts: list[str] = []
    """Folders of this machine that the sandbox may read, at the same path."""
    env: dict[str, SecretStr] = {}
    """The tests' only variables."""

    python: str | None = None
    """bubblewrap: the interpreter that projects are tested with; tracefix's own if unset."""
    engine: str | None = None
    """container: `docker` or `podman`; whichever is on PATH if unset."""
    image: str | None = None
    """container: the image; e2b: the template."""
    api_key: Secret | None = None
    """e2b."""
