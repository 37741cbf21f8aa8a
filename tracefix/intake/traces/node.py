"""Stacks as Node prints them, with `[cause]` and the members of an AggregateError."""

import re
from collections.abc import Iterator

from tracefix.intake.traces.lines import MAX_MESSAGE_LINES, MAX_PREFIX, Margin, indent, is_log_line
from tracefix.models.event import Cause, ErrorEvent, Frame

_AT = re.compile(r"(?<![^\s|:>\]])at ")
_CALL = re.compile(r"(?:async )?(?:(?P<function>[^(]+?) \((?P<inner>.+)\)|(?P<bare>.+))")
_LOCATED = re.compile(r"(?P<path>.+?):(?P<line>\d{1,9}):(?P<column>\d{1,9})")
_FILE = re.compile(r"[/\\]|^node:|\.\w+$|^\[\w+\]|<anonymous>")
_NATIVE = re.compile(r"<anonymous>|native|index \d+")
_TITLE = r"(?P<type>%s)(?: \[[\w .]{1,80}\])?(?:: ?(?P<message>.*))?$"
_ERROR_TITLE = re.compile(_TITLE % r"(?<![\w$.])(?:[A-Z][\w$]{0,80})?(?:Error|Exception)")
_ANY_TITLE = re.compile(_TITLE % r"[A-Za-z_$][\w$.]{0,80}")
_CAUSE = re.compile(r"\s*+(?:\[cause\]|cause|Caused by): ")
_ELIDED = re.compile(r"\s*+\.\.\. \d+ lines? matching cause stack trace")
_MAX_FRAME_LENGTH = 2000


def find(lines: list[str]) -> Iterator[tuple[int, ErrorEvent]]:
    """Each error with the index of the line where its frames start."""
    index = floor = 0
    while index < len(lines):
        margin = _margin(lines[index])
        if margin is None:
            index += 1
            continue
        start = index
        stacks, index = _read_chain(lines, floor, start, margin)
        floor = index
        if stacks:
            surfaced, *causes = stacks
            event = ErrorEvent(
                type=surfaced.type,
                message=surfaced.message,
                frames=surfaced.frames,
                causes=causes[::-1],
                platform="node",
            )
            yield start, event


def _margin(line: str) -> Margin | None:
    """The log's prefix, if the line is a frame."""
    if len(line) <= _MAX_FRAME_LENGTH and (at := _AT.search(line, 0, MAX_PREFIX)):
        return Margin(line[: at.start()]) if _frame(line[at.start() :]) else None
    return None


def _read_chain(
    lines: list[str], floor: int, start: int, margin: Margin
) -> tuple[list[Cause], int]:
    """The stack at `start` and those nested in it, and the index of the line after them."""
    stacks: list[Cause] = []
    depth = indent(margin.strip(lines[start]) or "")
    following: int | None = start
    while following is not None:
        above = lines[max(floor, following - MAX_MESSAGE_LINES) : following]
        frames, floor = _read_frames(lines, following, margin)
        if title := _title(above, margin):
            stacks.append(Cause(type=title[0], message=title[1], frames=frames))
        elif not stacks:
            break
        following = _nested_stack(lines, floor, margin, depth)
    return stacks, max(floor, start + 1)


def _read_frames(lines: list[str], start: int, margin: Margin) -> tuple[list[Frame], int]:
    frames, end = [], start
    for index in range(start, len(lines)):
        text = margin.strip(lines[index])
        if text and (frame := _frame(text)):
            frames.append(frame)
            end = index + 1
        elif index - end > MAX_MESSAGE_LINES or not _is_gap(lines[index], text):
            break
    return frames[::-1], end


def _is_gap(line: str, text: str | None) -> bool:
    """Whether a stack may go on after this line."""
    if text is None:
        return not _ERROR_TITLE.search(line[:MAX_PREFIX])
    return not text or _ELIDED.match(text) is not None


def _nested_stack(lines: list[str], start: int, margin: Margin, depth: int) -> int | None:
    """Where the next stack starts, if it is printed as a part of the one that ended at `start`."""
    has_properties, is_cause = lines[start - 1].endswith(("{", ",")), False
    for index in range(start, min(start + MAX_MESSAGE_LINES, len(lines))):
        text = margin.strip(lines[index]) or ""
        if _frame(text):
            return index if is_cause or (has_properties and indent(text) > depth) else None
        if _CAUSE.match(text):
            is_cause = True
        elif text.strip() == "}" and indent(text) < depth - 2:
            break
    return None


def _frame(text: str) -> Frame | None:
    content = text.strip().rstrip("{, ")
    if not content.startswith("at ") or len(content) > _MAX_FRAME_LENGTH:
        return None
    if not (call := _CALL.fullmatch(content[3:])):
        return None
    where = call["inner"] or call["bare"]
    if _NATIVE.fullmatch(where):
        return Frame(path="<anonymous>", function=call["function"])
    place = _LOCATED.fullmatch(where)
    if not place or not _FILE.search(place["path"]):
        return None
    path = "<anonymous>" if place["path"].startswith("eval at ") else place["path"]
    return Frame(
        path=path, function=call["function"], line=int(place["line"]), column=int(place["column"])
    )


def _title(above: list[str], margin: Margin) -> tuple[str, str] | None:
    """The type and message that the lines above a stack end with."""
    texts = [line if (text := margin.strip(line)) is None else text for line in above]
    while texts and not texts[-1]:
        texts.pop()
    for index in reversed(range(len(texts))):
        if title := _error_title(texts[index]):
            depth = indent(texts[index])
            rest = [text[min(depth, indent(text)) :] for text in texts[index + 1 :]]
            return title["type"], "\n".join([title["message"] or "", *rest]).strip()
        if is_log_line(texts[index]):
            break
    # An error may bear any name, which is believed only right above the frames.
    if texts and (title := _ANY_TITLE.match(_CAUSE.sub("", texts[-1], 1).strip())):
        return title["type"], title["message"] or ""
    return None


def _error_title(text: str) -> re.Match[str] | None:
    title = _ERROR_TITLE.search(text)
    # `console.error("Error:", error)` puts a label of its own before the title.
    if title and title.start() > indent(text) and title["type"] == "Error":
        return _ERROR_TITLE.match(title["message"] or "") or title
    return title
