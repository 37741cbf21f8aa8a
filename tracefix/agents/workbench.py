"""The repository as an agent sees it: a pinned commit with its pending edits laid over it."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from posixpath import basename

from tracefix import edits
from tracefix.edits import Refusal
from tracefix.git import SYMLINK, Tree
from tracefix.models.fix import Edit, Verdict
from tracefix.runners.suite import Suite

GIVE_UP_FILE = "UNFIXABLE.md"


class Workbench:
    def __init__(self, base: Tree, suite: Suite | None, pending: Sequence[Edit] = ()) -> None:
        self.base, self.suite, self.pending = base, suite, list(pending)
        self.verdict: Verdict | None = None

    @cached_property
    def tree(self) -> Tree:
        return edits.apply(self.base, self.pending)

    def edit(self, edit: Edit) -> None:
        if _gives_up(edit):
            self.submit(Verdict(can_fix=False, root_cause=edit.new))
        else:
            self.tree = edits.apply(self.tree, [edit])
            self.pending.append(edit)

    def submit(self, verdict: Verdict) -> None:
        """The verdict's own edits never become pending, so refusing it discards them."""
        if self.verdict:
            raise Refusal("A verdict was already given in this turn.")
        if note := next(filter(_gives_up, verdict.edits), None):
            verdict = Verdict(can_fix=False, root_cause=f"{verdict.root_cause}\n\n{note.new}")
        self.verdict = verdict

    @property
    def full_verdict(self) -> Verdict | None:
        if self.verdict is None:
            return None
        return self.verdict.model_copy(update={"edits": self.pending + self.verdict.edits})

    def files_under(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return [path for path in self.tree.entries if path.startswith(prefix)]

    def text_of(self, path: str) -> str:
        file = self.tree.read(path)
        if file is None:
            raise self.missing(path)
        if file.mode == SYMLINK:
            raise Refusal(f"{path} is a symlink to {file.content.decode(errors='replace')}.")
        if b"\0" in file.content[:8000]:  # git's own test
            raise Refusal(f"{path} is binary ({len(file.content):,} bytes).")
        return file.content.decode(errors="replace")

    def missing(self, path: str) -> Refusal:
        namesakes = [other for other in self.tree.entries if basename(other) == basename(path)]
        near = namesakes[:5] or get_close_matches(
            path, list(self.tree.entries)[:20_000], cutoff=0.8
        )
        hint = f"Did you mean {', '.join(near)}?" if near else "List a folder to see what does."
        return Refusal(f"{path} does not exist. {hint}")


def _gives_up(edit: Edit) -> bool:
    return edits.clean_path(edit.path).casefold() == GIVE_UP_FILE.casefold()
