"""One name for one bug, however and wherever it is reported.

Stored errors and branch names depend on the result: whatever changes it, here, in `volatile` or
in `place`, needs a new VERSION.
"""

import hashlib
import json
import re

from tracefix.intake.place import Place
from tracefix.intake.volatile import stable_message
from tracefix.models.event import Cause, ErrorEvent, Frame

VERSION = "v1"

_OVERFLOW = re.compile(r"RecursionError|StackOverflow|SystemStackError|Maximum call stack size")
_INSTRUMENTATION = {
    "sentry_sdk",
    "@sentry",
    "ddtrace",
    "dd-trace",
    "opentelemetry",
    "@opentelemetry",
}
# Python 3.12 stopped giving these a frame.
_INLINED = {"<listcomp>", "<dictcomp>", "<setcomp>"}
_SCRIPT_TYPES = {"TypeError", "RangeError", "ReferenceError", "SyntaxError", "URIError"}


def fingerprint(event: ErrorEvent) -> str:
    """Takes the redacted event; needs no repository."""
    # A set, because retries repeat a cause and a group's members come in any order.
    causes = sorted({_signature(cause) for cause in event.causes})
    digest = hashlib.sha256(json.dumps([_signature(event), causes]).encode())
    return f"{VERSION}-{digest.hexdigest()[:12]}"


def _signature(error: ErrorEvent | Cause) -> tuple[str, ...]:
    kind = re.split(r"[.:\\]", error.type)[-1]
    frames = [frame for frame in error.frames if _is_telling(frame)]
    if _OVERFLOW.search(f"{kind} {error.message[:40]}"):
        # Where the stack ran out, and in which words, is chance.
        return kind, min(map(_site, _cycle(frames)), default="")
    message = stable_message(error.message, error.type)
    if message and kind not in _SCRIPT_TYPES and any(Place.of(f).is_script for f in error.frames):
        # Node prints the name of an error's class, where SDKs send its `name`.
        kind = "Error"
    own = [frame for frame in frames if not Place.of(frame).installed_as]
    return kind, message, *map(_site, own[-1:] + frames[-1:])


def _is_telling(frame: Frame) -> bool:
    place = Place.of(frame)
    is_instrumentation = not _INSTRUMENTATION.isdisjoint(place.installed_as[:1])
    return not (place.is_runtime or is_instrumentation or frame.function in _INLINED)


def _cycle(frames: list[Frame]) -> list[Frame]:
    """One round of the innermost recursion."""
    seen: dict[tuple[str, str | None, int | None], int] = {}
    for index, frame in reversed(list(enumerate(frames))):
        call = (frame.path, frame.function, frame.line)
        if call in seen:
            return frames[index : seen[call]]
        seen[call] = index
    return frames[-1:]


def _site(frame: Frame) -> str:
    place = Place.of(frame)
    folder = "" if place.is_at_top else place.parts[-2]
    return f"{folder}/{place.unhashed_name}:{_function(frame.function or '')}"


def _function(name: str) -> str:
    """The bare name: runtimes and SDKs differ on receivers, aliases and the nameless."""
    bare = re.split(r"[.:#\s]", name.partition(" [as ")[0])[-1]
    return "" if bare in ("?", "<anonymous>") else bare
