"""A repository's tests, as its base commit defines them."""

import posixpath
from collections.abc import Sequence

from tracefix.errors import TracefixError
from tracefix.git import Tree
from tracefix.runners import node, python, tap
from tracefix.runners.plan import Plan
from tracefix.runners.results import Reading, Status, SuiteRun, clip
from tracefix.sandbox import REPO, Audit, Job, Outcome, Sandbox

_MOST_PATHS = 100
# Build tools ask git for a version. The history stays outside, so they get an empty one.
_EMPTY_HISTORY = (
    "git init --quiet --template= && git -c user.name=tracefix -c user.email=tracefix@invalid "
    "commit --quiet --allow-empty --message=snapshot"
)


class Suite:
    def __init__(self, sandbox: Sandbox, base: Tree, audit: Audit = lambda _: None) -> None:
        self.base = base
        self._sandbox = sandbox
        self._audit = audit
        self._plan = Plan.of(base)
        self.command = self._plan.test

    def prepare(self) -> str:
        """The key of the snapshot that holds the dependencies, built now if it is missing."""
        plan = self._plan
        setup = Job(self.base, f"{_EMPTY_HISTORY}\n{plan.setup}", {"CI": "true"}, audit=self._audit)
        if plan.python:
            setup = python.in_fresh_environment(setup, plan.test)
        return self._sandbox.snapshot(setup, plan.manifests)

    def run(self, tree: Tree, paths: Sequence[str] = (), watch: Sequence[str] = ()) -> SuiteRun:
        """Test the tree; with `paths`, only those files, folders or `file::test` ids."""
        try:
            selection = _selection(tree, paths)
        except ValueError as error:
            return SuiteRun(exit_code=2, problem=str(error))
        narrowed = node.narrowed(self.command, self.base, selection)
        command = f'export PATH="$PATH:{REPO}/node_modules/.bin"\n{narrowed or self.command}'
        job = Job(
            tree,
            command,
            {"CI": "true"} | node.variables(self.command, self.base),
            audit=self._audit,
        )
        if self._plan.python:
            job = python.instrumented(job, self.base, selection, watch)
        outcome = self._sandbox.run(self.prepare(), job)
        probed = python.read(outcome, tree)
        reading = probed or tap.read(outcome.output) or Reading()
        ran_whole = selection and not (narrowed or probed)
        return SuiteRun(
            runner=reading.runner,
            results=reading.results,
            problem=_problem(outcome, reading),
            watched=reading.watched,
            exit_code=outcome.exit_code,
            output=clip(outcome.output),
            notes=["This test command cannot be narrowed, so it ran whole."]
            if ran_whole
            else reading.notes,
        )

    def baseline(self) -> SuiteRun:
        """The base's own results. Raises TracefixError if no patch could be judged by them."""
        run = self.run(self.base)
        problem, statuses = run.problem, {result.status for result in run.results}
        if not problem and statuses and statuses <= {Status.ERROR, Status.SKIPPED}:
            problem = "every test was skipped or could not be set up"
        if problem is None:
            return run
        raise TracefixError(
            f"`{self.command}` cannot test the base commit, because {problem}; commit [sandbox] "
            "setup and test commands to .tracefix.toml that work in a fresh clone, with no network "
            f"for the tests, or raise the limit that they hit.\n\n{run.output[-2000:]}".strip()
        )


def _selection(tree: Tree, paths: Sequence[str]) -> list[str]:
    """The paths in their plain form. Raises ValueError unless each is part of the tree."""
    if len(paths) > _MOST_PATHS:
        raise ValueError(f"more than {_MOST_PATHS} paths were given, so name their folder instead")
    selection = []
    for given in filter(None, map(str.strip, paths)):
        written, separator, test = given.partition("::")
        path = posixpath.normpath(written.removeprefix(f"{REPO}/"))
        if path == ".":
            return []
        if path not in tree.entries and not any(p.startswith(f"{path}/") for p in tree.entries):
            raise ValueError(f"{clip(written, 200)!r} is no file or folder of the repository")
        selection.append(path + separator + test)
    return selection


def _problem(outcome: Outcome, reading: Reading) -> str | None:
    if outcome.limit:
        return f"the tests ran past {outcome.limit}"
    if reading.problem is None and outcome.exit_code and not reading.results:
        return f"the command exited with code {outcome.exit_code} and reported on no test"
    return reading.problem
