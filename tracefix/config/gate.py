"""The `[gate]` table of `.tracefix.toml`, which `[repos.NAME.gate]` overrides key by key."""

from typing import Literal

from pydantic import PositiveInt

from tracefix.config.section import Section


class GateConfig(Section):
    min_level: Literal["proven", "tested", "untested"] | None = None
    """The lowest level that may open a pull request. Unset: `tested`, if there is a sandbox."""
    max_files: PositiveInt = 10
    max_lines: PositiveInt = 400
    directories: list[str] = []
    """Where a patch may write; anywhere if empty."""
    protected: list[str] = []
    """Patterns, beside the built-in ones, for paths that a patch may not touch."""
    unprotected: list[str] = []
