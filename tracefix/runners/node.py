"""Works out a Node project's commands, and fits them to a run."""

import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from pydantic import BaseModel, ValidationError

from tracefix.errors import InputError
from tracefix.git import Tree

_NPM_TEST = re.compile(r"npm (run )?test")
_SHELL_SYNTAX = re.compile(r"[$&|;<>`()#\n]")


class _Package(BaseModel):
    scripts: dict[str, object] = {}


def is_project(tree: Tree) -> bool:
    return "package.json" in tree.entries


def test_command(tree: Tree) -> str:
    script = _scripts(tree).get("test")
    return "npm test" if script and "no test specified" not in script else "node --test"


def setup_steps(tree: Tree) -> list[str]:
    locked = "package-lock.json" in tree.entries or "npm-shrinkwrap.json" in tree.entries
    return [f"npm {'ci' if locked else 'install'} --no-audit --no-fund"]


def variables(command: str, base: Tree) -> dict[str, str]:
    """From Node 23 on, node:test prints TAP only when asked; asked twice, it refuses to run."""
    text = "\n".join([command, *_scripts(base).values()])
    if re.search(r"--test(?![\w-])", text) and "--test-reporter" not in text:
        return {"NODE_OPTIONS": "--test-reporter=tap"}
    return {}


def narrowed(command: str, base: Tree, selection: Sequence[str]) -> str | None:
    """A plain `node --test` or `tape` command with the selected files in place of its own."""
    if not selection:
        return None
    if _NPM_TEST.fullmatch(command):
        scripts = _scripts(base)
        command = "" if "pretest" in scripts else scripts.get("test", "")
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    if _SHELL_SYNTAX.search(command) or not ("tape" in words or {"node", "--test"} <= {*words}):
        return None
    start = words.index("tape" if "tape" in words else "--test") + 1
    options = [
        word
        for before, word in pairwise(["", *words[start:]])
        if word.startswith("-") or (before.startswith("-") and "=" not in before)
    ]
    files = [path.partition("::")[0] for path in selection]
    return shlex.join(["env", *words[:start], *options, *(f"./{path}" for path in files)])


def _scripts(tree: Tree) -> dict[str, str]:
    try:
        package = _Package.model_validate_json(tree.text("package.json") or "{}")
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise InputError(f"package.json cannot be read ({cause}); correct it.") from None
    return {name: script for name, script in package.scripts.items() if isinstance(script, str)}
