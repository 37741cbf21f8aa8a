"""Tools that read the repository."""

from collections import Counter
from typing import Literal

from pydantic import Field, PositiveInt

from tracefix.agents.tools import Tool, page
from tracefix.agents.workbench import Workbench
from tracefix.edits import Refusal, clean_path
from tracefix.git import GitError


class Source(Tool):
    """Read a file, list a folder or grep the repository. Long answers come in pages."""

    name = "source"
    action: Literal["read", "list", "grep"]
    path: str = Field("", description="A file or folder; the root if empty.")
    pattern: str = Field("", description="For grep: a Perl-style regular expression.")
    start: PositiveInt = Field(1, description="The first line to show.")
    end: PositiveInt | None = Field(None, description="The last line to show.")

    @property
    def subject(self) -> str:
        lines = f":{self.start}-{self.end or ''}" if self.start > 1 or self.end else ""
        pattern = f"{self.pattern!r} in " if self.action == "grep" else ""
        return f"{self.action} {pattern}{self.path or '.'}{lines}"

    def run(self, bench: Workbench) -> str:
        path = clean_path(self.path)
        is_file = path in bench.tree.entries
        if not is_file and not bench.files_under(path):
            raise bench.missing(path)
        if self.action == "grep":
            return page(self._matches(bench, path), self.start, self.end)
        if not is_file:
            return page(_listing(bench, path), self.start, self.end)
        text = bench.text_of(path)
        if not text:
            return f"{path} is empty."
        lines = text.removesuffix("\n").split("\n")
        numbered = [f"{n}\t{line.removesuffix(chr(13))}" for n, line in enumerate(lines, start=1)]
        note = "[lines end in CRLF: write \\r\\n in oldString]\n" if "\r\n" in text else ""
        return note + page(numbered, self.start, self.end)

    def _matches(self, bench: Workbench, path: str) -> list[str]:
        if not self.pattern or "\0" in self.pattern:
            raise Refusal("grep needs a `pattern`.")
        try:
            found = bench.tree.repository.git(
                *("grep", "-I", "--line-number", "--no-color", "--perl-regexp", "-e", self.pattern),
                *(bench.tree.id, "--", f":(literal){path}"),
                accept=(0, 1),
            )
        except GitError as error:
            raise Refusal(f"{error}. Escape characters such as ( and [ with a backslash.") from None
        rows = found.decode(errors="replace").split("\n")[:-1]
        return [row.removeprefix(f"{bench.tree.id}:")[:300] for row in rows] or ["No matches."]


class ReadFile(Tool):
    """Read a file, with line numbers that are not part of its text."""

    name = "read_file"
    path: str
    start: PositiveInt = Field(1, description="The first line to show.")

    @property
    def subject(self) -> str:
        return self.path

    def run(self, bench: Workbench) -> str:
        return Source(action="read", path=self.path, start=self.start).run(bench)


def _listing(bench: Workbench, folder: str) -> list[str]:
    inside = (path.removeprefix(f"{folder}/").partition("/") for path in bench.files_under(folder))
    children = Counter(name + slash for name, slash, _ in inside)
    return [
        f"{name} ({files} files)" if name.endswith("/") else name
        for name, files in children.items()
    ]
