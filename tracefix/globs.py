"""Path patterns, as the settings take them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern names a file or a folder, at any depth, in any letter case."""
    parts = path.lower().split("/")
    for pattern in patterns:
        wanted = pattern.lower().removeprefix("./").removesuffix("/**").strip("/").split("/")
        for start in range(len(parts) - len(wanted) + 1):
            if all(map(fnmatchcase, parts[start:], wanted)):
                return True
    return False
