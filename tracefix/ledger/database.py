"""Opens the ledger's database and brings its schema up to date."""

import sqlite3

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from tracefix import places
from tracefix.errors import InputError


def connect(url: str | None) -> sa.Engine:
    default = sa.URL.create("sqlite", database=str(places.home() / "ledger.db"))
    try:
        engine = sa.create_engine(url or default, hide_parameters=True)
        if engine.dialect.name == "sqlite":
            sa.event.listen(engine, "connect", _share_between_processes)
        with FileLock(places.home() / "ledger.lock"), engine.begin() as connection:
            command.upgrade(migrations(connection), "head")
    except sa.exc.SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise InputError(f"Cannot open the ledger ({cause}); check storage.ledger.") from None
    return engine


def migrations(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "tracefix.ledger:migrations")
    return config


def insert(engine: sa.Engine, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can say what to do on a conflict."""
    return sqlite.insert(table) if engine.dialect.name == "sqlite" else postgresql.insert(table)


def _share_between_processes(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA journal_mode = WAL")
