"""The `[sources.NAME]` tables."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from tracefix.config.section import BaseUrl, Secret, Section


class Route(Section):
    """Sends the errors that meet all of its conditions to a repository."""

    repo: str
    project: str | None = None
    service: str | None = None
    tags: dict[str, str] = {}
    path: str | None = None


class AnySource(Section):
    repo: str | None = None
    """For the errors that no route takes."""
    routes: list[Route] = []
    environment: str | None = None
    """For events that name none."""
    fix_without_trace: bool = False
    new_errors_a_minute: PositiveInt = 300

    @property
    def repos(self) -> list[str]:
        return [*(route.repo for route in self.routes), *filter(None, [self.repo])]

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not self.repos:
            raise ValueError("names no repository, so add `repo` or `routes`")
        return self


class WebhookSource(AnySource):
    secret: Secret


class TrackerSource(WebhookSource):
    url: BaseUrl
    token: Secret
    projects: list[str] = []
    """The ones to poll; all that the token can see if empty."""
    poll_seconds: NonNegativeFloat = 300
    """How often to catch up on what no webhook told of; 0 is never."""
    mute_ignored: bool = True


class GenericSource(WebhookSource):
    kind: Literal["generic"]


class BugsinkSource(TrackerSource):
    kind: Literal["bugsink"]


class SentrySource(TrackerSource):
    kind: Literal["sentry"]
    url: BaseUrl = "https://sentry.io"
    organization: str


class GlitchTipSource(TrackerSource):
    kind: Literal["glitchtip"]
    organization: str


class AlertSource(WebhookSource):
    kind: Literal["grafana", "alertmanager"]
    signature_header: str = "X-Grafana-Alerting-Signature"
    timestamp_header: str | None = None
    ignore_labels: list[str] = []
    """More labels that do not make an alert a different one."""


class OtlpSource(WebhookSource):
    kind: Literal["otlp"]


class LogSource(AnySource):
    kind: Literal["log"]
    path: str | None = None
    """A file or a glob, relative to the configuration file."""
    url: BaseUrl | None = None
    token: Secret | None = None
    poll_seconds: PositiveFloat = 30

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("needs either `path` or `url`")
        return self


SourceConfig = Annotated[
    GenericSource
    | BugsinkSource
    | SentrySource
    | GlitchTipSource
    | AlertSource
    | OtlpSource
    | LogSource,
    Field(discriminator="kind"),
]
