"""The `[sources.NAME]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from tracefix.config.section import BaseUrl, Secret, Section


class _Source(Section):
    repo: str
    secret: Secret
    environment: str | None = None
    """For events that name none."""


class GenericSource(_Source):
    kind: Literal["generic"]


class BugsinkSource(_Source):
    kind: Literal["bugsink"]
    url: BaseUrl
    token: Secret


SourceConfig = Annotated[GenericSource | BugsinkSource, Field(discriminator="kind")]
