"""How a repository is set up and tested: what `.tracefix.toml` says, else what manifests imply."""

import posixpath
import re
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator

from tracefix.config import tomlfile
from tracefix.config.section import Section
from tracefix.errors import InputError
from tracefix.git import Tree
from tracefix.runners import node, pip

FILE = ".tracefix.toml"
_MOST_CHARACTERS = 16_000

_MANIFEST = re.compile(
    r"""(.*/)?( pyproject\.toml | setup\.(py|cfg) | Pipfile | package\.json | \.npmrc
    | [^/]*[.-]lock(\.json|\.yaml|\.toml)? | npm-shrinkwrap\.json | go\.(mod|sum) | Makefile )""",
    re.VERBOSE,
)
_PYTHON_COMMAND = re.compile(r"\b(python3?|pip3?|pytest)\b")
_NODE_COMMAND = re.compile(r"\b(node|npm|npx|yarn|pnpm|tape|jest|vitest|mocha)\b")


def _command(text: str) -> str:
    if "\0" in text or len(text) > _MOST_CHARACTERS:
        raise ValueError(f"should be a shell command of at most {_MOST_CHARACTERS} characters")
    return text.strip()


class _Commands(Section):
    setup: Annotated[str, AfterValidator(_command)] | None = None
    test: Annotated[str, AfterValidator(_command)] | None = None


class _Settings(Section):
    sandbox: _Commands = _Commands()
    gate: dict[str, object] = {}
    """The gate reads and checks this table."""


@dataclass(frozen=True)
class Plan:
    setup: str
    test: str
    python: bool
    """Whether both commands get a virtual environment."""
    manifests: dict[str, str]
    """A digest for each path whose change calls for a new snapshot."""

    @classmethod
    def of(cls, base: Tree) -> Self:
        table = tomlfile.parse(base.text(FILE) or "", FILE)
        given = tomlfile.validate(_Settings, table, FILE).sandbox
        test = given.test or _test_command(base)
        setup = _setup_command(base, test) if given.setup is None else given.setup
        python = pip.is_project(base) or bool(_PYTHON_COMMAND.search(f"{setup}\n{test}"))
        return cls(setup, test, python, _manifests(base, setup))


def _test_command(base: Tree) -> str:
    if node.is_project(base) and not pip.has_tests(base):
        return node.test_command(base)
    if pip.is_project(base):
        return pip.test_command(base)
    raise InputError(
        "The repository has neither a Python project nor a package.json at its root; "
        f"say how it is tested with [sandbox] setup and test in {FILE}."
    )


def _setup_command(base: Tree, test: str) -> str:
    names_python, names_node = _PYTHON_COMMAND.search(test), _NODE_COMMAND.search(test)
    steps = []
    if names_python or (pip.is_project(base) and not names_node):
        steps += pip.setup_steps(base, test)
    if node.is_project(base) and (names_node or not names_python):
        steps += node.setup_steps(base)
    return " && ".join(steps)


def _manifests(base: Tree, setup: str) -> dict[str, str]:
    # The command may name a script or a list of its own, such as `./ci/install.sh`.
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", setup)}
    digests = {
        path: entry.id
        for path, entry in base.entries.items()
        if path in named or _MANIFEST.fullmatch(path) or pip.is_requirements_file(path)
    }
    return digests | dict.fromkeys(pip.packages(base), "")
