"""The one place that knows every kind of source."""

from tracefix.config.sources import BugsinkSource, GenericSource, SourceConfig
from tracefix.sources import Source
from tracefix.sources.bugsink import Bugsink
from tracefix.sources.generic import Generic


def open_source(name: str, config: SourceConfig) -> Source:
    match config:
        case GenericSource():
            return Generic(name, config)
        case BugsinkSource():
            return Bugsink(name, config)
