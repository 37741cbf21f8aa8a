"""Commands that read the ledger. They work while nothing else runs."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracefix.errors import InputError
from tracefix_app.cli import options, terminal
from tracefix_app.cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from tracefix.ledger import Ledger

app = typer.Typer()

Limit = Annotated[int | None, typer.Option(min=1, help="Show only the latest so many.")]


@app.command()
def errors(config: ConfigFile = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """List the errors seen, and where each stands."""
    from tracefix_app import views

    with _ledger(config) as ledger:
        found = [views.error(record) for record in ledger.errors.latest(limit)]
    if as_json:
        terminal.print_json({"errors": found})
    elif not found:
        terminal.say("No errors have arrived yet.")
    else:
        fields = ["repository", "fingerprint", "occurrences", "state", "title", "reason"]
        terminal.print_table(fields, ([error[name] for name in fields] for error in found))


@app.command()
def attempts(config: ConfigFile = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """List the attempts, running and ended."""
    from tracefix_app import views

    with _ledger(config) as ledger:
        found = [views.attempt(record) for record in ledger.attempts.latest(limit)]
    if as_json:
        terminal.print_json({"attempts": found})
    elif not found:
        terminal.say("No attempts have started yet.")
    else:
        rows = ((a["id"], a["outcome"] or a["stage"], a["level"], a["title"]) for a in found)
        terminal.print_table(["id", "outcome", "level", "title"], rows)


@app.command()
def show(
    attempt: Annotated[str, typer.Argument(help="An attempt's id, or a part of it.")],
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show an attempt: its analysis, description and diff."""
    from tracefix import places
    from tracefix.blobs import FolderBlobs
    from tracefix_app import views

    with _ledger(config) as ledger:
        exact = ledger.attempts.get(attempt)
        found = [exact] if exact else ledger.attempts.matching(attempt, limit=5)
    if not found:
        raise InputError(f"No attempt matches {attempt}; `tracefix attempts` lists them.")
    if len(found) > 1:
        ids = ", ".join(record.attempt.id for record in found)
        raise InputError(f"Several attempts match {attempt}; choose one of {ids}.")
    document = views.attempt_in_full(found[0], FolderBlobs(places.home() / "blobs"))
    (terminal.print_json if as_json else terminal.print_attempt)(document)


def _ledger(path: Path | None) -> closing["Ledger"]:
    from tracefix.ledger import Ledger

    if path is None and options.DEFAULT_CONFIG.exists():
        path = options.DEFAULT_CONFIG
    return closing(Ledger(options.optional_config(path, "storage").storage))
