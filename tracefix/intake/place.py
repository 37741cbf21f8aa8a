"""What a frame's path says by itself: whose file it is, and how it is spelt on any machine."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote

from tracefix.models.event import Frame

_URL = re.compile(r"[a-z][\w+.-]++://[^/]*+(?P<path>[^?#]*)", re.IGNORECASE)
_RUNTIME = re.compile(
    r"""^(?:node:|native$|internal/.*\.js$|(?:java|javax|jdk|sun|kotlin|scala)/)
      | <[^/]*>$
      | (?:^|/)(?:lib(?:64)?/(?:python|pypy)\d[\d.]*t?|python[\d.-]*/lib|python\d+\.zip)/
      | /(?:python/[\d.]+/\w+|(?:ana|mini)conda\d?(?:/envs/[^/]+)?)/lib/
      | /(?:usr/local/go|usr/lib/go[\d.-]*)/src/ | /lib/ruby/\d""",
    re.IGNORECASE | re.VERBOSE,
)
_INSTALLED = re.compile(
    r"(?:^|/)(?:site-packages|dist-packages|node_modules|vendor|gems|pkg/mod)(?=/)|^\S+ \(\d\S*\) "
)
_JVM_FILE = re.compile(r"[\w$]+\.(?:java|kt|scala|groovy)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_BUNDLE = re.compile(r"(?:\.min|[.-](?=[a-zA-Z_]*\d)\w{8,32}(?:\.chunk)?)(?=\.[cm]?js$)")
_DEPLOY_FOLDERS = {"app", "code", "current", "html", "src", "srv", "task", "workspace", "www"}
_RELEASE_HOMES = {"builds", "deployments", "deploys", "releases", "revisions", "versions"}
_RELEASE = re.compile(r"^\d+$|\d{3}|\d\.\d|[-_]v?\d+$|[0-9a-f]{7}")


@dataclass(frozen=True)
class Place:
    parts: tuple[str, ...]
    """The path's folders and file name, without scheme, host or `..`."""
    installed_as: tuple[str, ...] = ()
    """For an installed package, the parts below `site-packages` or its like."""
    is_runtime: bool = False
    """The standard library, or code that never was in a file."""

    @classmethod
    def of(cls, frame: Frame) -> "Place":
        path = frame.path.replace("\\", "/")
        if url := _URL.match(path):
            path = unquote(url["path"])
        if _JVM_FILE.fullmatch(path) and frame.module:
            path = "/".join([*frame.module.split(".")[:-1], path])
        if not (parts := _split(path)):
            return cls(("",), is_runtime=True)
        *outside, inside = _INSTALLED.split(path)
        if outside:
            return cls(parts, installed_as=_split(inside))
        return cls(parts, is_runtime=_RUNTIME.search(path) is not None)

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def unhashed_name(self) -> str:
        """The file's name without what a bundler adds on each build."""
        return _BUNDLE.sub("", self.name)

    @property
    def is_script(self) -> bool:
        return self.parts[0].startswith("node:") or _SCRIPT.search(self.name) is not None

    @property
    def is_jvm(self) -> bool:
        return _JVM_FILE.fullmatch(self.name) is not None

    @property
    def is_at_top(self) -> bool:
        """Whether the file's folder was named by a deployment and not by the project."""
        grandparent, parent = (part.lower() for part in ("", "", *self.parts)[-3:-1])
        return (
            not parent
            or parent in _DEPLOY_FOLDERS
            or grandparent in _RELEASE_HOMES
            or _RELEASE.search(parent) is not None
        )


def _split(path: str) -> tuple[str, ...]:
    parts = posixpath.normpath(path).split("/")
    return tuple(part for part in parts if part not in ("", ".", "..", "~"))
