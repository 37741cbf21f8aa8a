"""Arguments that several commands share, and how they are read."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracefix.errors import InputError

if TYPE_CHECKING:
    from tracefix.config.service import Config
    from tracefix.ledger import Ledger
    from tracefix.models.event import ErrorEvent

DEFAULT_CONFIG = Path("tracefix.toml")

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Default: ./tracefix.toml.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Show only the latest so many.")]
ErrorFile = Annotated[
    str, typer.Argument(metavar="FILE", help="An event or a printed trace; - is standard input.")
]


def read_bytes(name: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name} ({error.strerror}); check the path.") from None


def read_events(name: str) -> list["ErrorEvent"]:
    from tracefix.intake.reading import read_errors

    return read_errors(read_bytes(name))


def required_config(path: Path | None) -> "Config":
    from tracefix.config.service import load

    return load(path or DEFAULT_CONFIG)


def optional_config(path: Path | None, *tables: str) -> "Config":
    """Only the named tables, and their defaults if there is no file."""
    from tracefix.config.service import Config, load

    return load(path, *tables) if path else Config()


def open_ledger(path: Path | None) -> closing["Ledger"]:
    from tracefix.ledger import Ledger

    if path is None and DEFAULT_CONFIG.exists():
        path = DEFAULT_CONFIG
    return closing(Ledger(optional_config(path, "storage").storage))
