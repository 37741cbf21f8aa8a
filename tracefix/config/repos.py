"""The `[repos.NAME]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from tracefix.config.section import BaseUrl, Secret, Section


class _Repo(Section):
    base: str | None = None
    """The branch to fix; the repository's default branch if unset."""
    publish: Literal["auto", "dry_run"] = "auto"


class LocalRepo(_Repo):
    forge: Literal["local"]
    url: str
    """A folder, relative to the configuration file."""


class HostedRepo(_Repo):
    forge: Literal["github", "gitea"]
    url: BaseUrl
    """The address that git clones from."""
    token: Secret
    api_url: BaseUrl | None = None
    """Worked out from `url` if unset."""


Repo = Annotated[LocalRepo | HostedRepo, Field(discriminator="forge")]
