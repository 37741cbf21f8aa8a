"""What the agent is shown before its first turn."""

from tracefix.git import Tree
from tracefix.markdown import fenced
from tracefix.models.event import ErrorEvent
from tracefix.templates import render

ERROR_CHARACTERS = 24_000
LINES_AROUND = 15
FRAMES_SHOWN = 5


def describe_error(event: ErrorEvent, *, with_locals: bool) -> str:
    text = render("error", event=event, with_locals=with_locals, mapped=bool(event.affected_files))
    if len(text) <= ERROR_CHARACTERS:
        return text
    half = ERROR_CHARACTERS // 2
    return f"{text[:half]}\n[...]\n{text[-half:]}"


def gather(event: ErrorEvent, tree: Tree) -> str:
    sections = ["# The error", fenced(describe_error(event, with_locals=True))]
    places = dict.fromkeys((f.repo_path, f.line) for f in reversed(event.frames))
    for path, line in [(path, line) for path, line in places if path and line][:FRAMES_SHOWN]:
        first = max(1, line - LINES_AROUND)
        lines = (tree.text(path) or "").split("\n")[first - 1 : line + LINES_AROUND]
        numbered = (f"{number}\t{text[:300]}" for number, text in enumerate(lines, first))
        sections += [f"# {path}, around line {line}", fenced("\n".join(numbered))]
    return "\n\n".join(sections)
