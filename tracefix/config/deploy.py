"""The `[repos.NAME.deploy]` table: how a merged fix is known to be live, and to have worked."""

from pydantic import Field, HttpUrl

from tracefix.config.section import Secret, Section

ASSUMED_MINUTES = 60


class DeployConfig(Section):
    secret: Secret | None = None
    """Opens POST /deploys/NAME."""
    forge_events: bool = False
    """Whether the forge's deployment events tell of deploys."""
    version_url: HttpUrl | None = None
    """Its answer holds the commit or tag that is running."""
    delay_minutes: float | None = Field(None, ge=0, le=43_200)
    """After which a merge counts as live even so."""
    poll_seconds: float = Field(60, gt=0, le=86_400)
    """Between looks at `version_url`."""
    settle_minutes: float = Field(5, ge=0, le=1440)
    """How long old processes go on serving after a deploy."""
    confirm_seconds: float = Field(30, ge=0, le=3600)
    """Between a probe that did not pass and the one that confirms it."""
    quiet_hours: float = Field(24, gt=0, le=720)
    """The shortest silence after which an error is resolved."""
    resolve: bool = True
    """Whether it is then resolved in the tracker."""

    @property
    def delay(self) -> float | None:
        """In minutes. With a better way to know, nothing is assumed unless it is asked for."""
        if self.delay_minutes is None and not (
            self.secret or self.forge_events or self.version_url
        ):
            return ASSUMED_MINUTES
        return self.delay_minutes
