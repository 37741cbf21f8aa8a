"""The `[notify.NAME]` tables."""

from typing import get_args

from tracefix.config.section import Section
from tracefix.models.notice import Occasion


class NotifyConfig(Section):
    events: list[Occasion] = list(get_args(Occasion))
