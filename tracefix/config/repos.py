"""The `[repos.NAME]` tables."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, SecretStr, ValidationInfo, field_validator

from tracefix.config.agent import AgentConfig
from tracefix.config.gate import GateConfig
from tracefix.config.graph import GraphConfig
from tracefix.config.sandbox import SandboxConfig
from tracefix.config.section import BaseUrl, Secret, Section

_SSH_ADDRESS = re.compile(r"(git\+)?ssh://|[^/:@]+@|[^/:]+:(?!//|\d+/)", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?")
_EXAMPLE = "https://HOST/OWNER/NAME"


class _Repo(Section):
    base: str | None = None
    """The branch to fix; the repository's default branch if unset."""
    publish: Literal["auto", "approve", "dry_run"] = "auto"
    open_prs: PositiveInt = 10
    poll_seconds: float = Field(600, gt=0, le=86_400)
    """How often an open pull request is looked at."""
    agent: AgentConfig | None = None
    """In place of `[agent]`."""
    gate: GateConfig = GateConfig()
    graph: GraphConfig = GraphConfig()
    sandbox: SandboxConfig = SandboxConfig()


class LocalRepo(_Repo):
    forge: Literal["local"]
    url: str
    """A folder, relative to the configuration file."""


class HostedRepo(_Repo):
    forge: Literal["github", "gitea"]
    url: str
    """The address that git clones from, kept without its `.git`."""
    token: Secret
    api_url: BaseUrl | None = None
    """Worked out from `url` if unset."""
    webhook_secret: Secret | None = None
    mention: str = Field("@tracefix", pattern=r"^[@/][\w.\[\]-]{1,60}$")
    """What asks for a follow-up in a comment."""
    open_issues: bool = False

    def needs_no_clone(self, sandbox: SandboxConfig) -> bool:
        """Whether nothing on the worker reads all of the code or runs it."""
        return bool(self.graph.url) and sandbox.overridden_by(self.sandbox).provider == "none"

    @property
    def site(self) -> str:
        """The forge's own address, with the sub-path that it may live under."""
        return self.url.rsplit("/", 2)[0]

    @property
    def owner(self) -> str:
        return self.url.split("/")[-2]

    @property
    def name(self) -> str:
        return self.url.split("/")[-1]

    @field_validator("url")
    @classmethod
    def _names_a_repository(cls, url: str, info: ValidationInfo) -> str:
        url = url.strip()
        if _SSH_ADDRESS.match(url):
            raise ValueError(f"is an SSH address, so use the https one: {_EXAMPLE}")
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("must not hold credentials; use `token`")
        host = parts.netloc.lower()
        path = parts.path.rstrip("/").removesuffix(".git")
        segments = "{2}" if info.data.get("forge") == "github" else "{2,}"
        if not (
            parts.scheme in ("http", "https")
            and _HOST_AND_PORT.fullmatch(host)
            and re.fullmatch(rf"(/[\w~.-]+){segments}", path)
        ):
            raise ValueError(f"should name the repository, as in {_EXAMPLE}")
        # git would be redirected from this alias, and would leave its token behind.
        return f"{parts.scheme}://{'github.com' if host == 'www.github.com' else host}{path}"

    @field_validator("token")
    @classmethod
    def _fits_in_a_header(cls, token: SecretStr) -> SecretStr:
        # A token that was read from a file ends in a line break.
        text = token.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("should be an access token, with no spaces, so copy it again")
        return SecretStr(text)


Repo = Annotated[LocalRepo | HostedRepo, Field(discriminator="forge")]
