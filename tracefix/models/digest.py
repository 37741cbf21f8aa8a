"""What a channel gets in place of the notices that were past its hourly cap."""

from typing import Literal

from tracefix.models import Value


class Digest(Value):
    id: str
    occasion: Literal["digest"] = "digest"
    triages: int
    endings: int
