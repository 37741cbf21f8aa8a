"""The command that accounts for an attempt."""

import typer

app = typer.Typer()
