"""How this machine reaches its package indexes. Set-up borrows that, and nothing else of pip's or
npm's configuration: a `prefix` or `user` meant for the host would misplace what is installed."""

import configparser
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from tracefix.errors import InputError
from tracefix.sandbox.toolchain import Interpreter

_VARIABLE = re.compile(
    r"""(HTTPS?|ALL|NO)_PROXY | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE
    | GIT_SSL_CAINFO | NODE_EXTRA_CA_CERTS
    | PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|PROXY|RETRIES)
    | PIP_(DEFAULT_)?TIMEOUT
    | NPM_CONFIG_(REGISTRY|CAFILE|STRICT_SSL|(HTTPS_|NO)?PROXY)""",
    re.VERBOSE | re.IGNORECASE,
)
_NPM_KEY = re.compile(r"(@.+:)?registry|//.+|_auth|ca(file|\[\])?|strict-ssl|(https-|no)?proxy")


@dataclass(frozen=True)
class IndexSettings:
    variables: dict[str, str]
    npmrc: list[tuple[str, str]]

    @classmethod
    def of_host(cls, node: Interpreter | None) -> Self:
        everything = dict(_pip_files()) | dict(os.environ)
        variables = {name: text for name, text in everything.items() if _VARIABLE.fullmatch(name)}
        return cls(variables, list(_npm_files(node)) if node else [])

    @property
    def paths(self) -> list[Path]:
        """The certificates and folders of packages that the settings name."""
        values = [*self.variables.values(), *(value for _, value in self.npmrc)]
        words = {word.removeprefix("file://") for value in values for word in value.split()}
        named = {Path(word) for word in words if word.startswith("/")}
        # The pages of an index on disk link to files that are kept beside its `simple` folder.
        widened = {path.parent if path.name == "simple" else path for path in named}
        return sorted(path for path in widened if path.name)

    @property
    def npmrc_file(self) -> bytes:
        return "".join(f"{key}={value}\n" for key, value in self.npmrc).encode()


def _pip_files() -> Iterator[tuple[str, str]]:
    """pip's files, weakest first, as the variables that mean the same."""
    files: list[str | Path] = [
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        Path.home() / ".pip/pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        os.environ.get("PIP_CONFIG_FILE", os.devnull),
    ]
    parser = configparser.RawConfigParser()
    try:
        parser.read(files, encoding="utf-8-sig")
    except configparser.Error:
        raise InputError(
            "This machine's pip.conf cannot be read; run `pip config list` to see the wrong line."
        ) from None
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            yield f"PIP_{key.upper().replace('-', '_')}", value


def _npm_files(node: Interpreter) -> Iterator[tuple[str, str]]:
    own = Path(os.environ.get("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc")
    for file in (Path("/etc/npmrc"), node.prefix / "etc/npmrc", own):
        if os.access(file, os.R_OK):
            for line in file.read_text("utf-8-sig").splitlines():
                key, _, value = map(str.strip, line.partition("="))
                if _NPM_KEY.fullmatch(key):
                    yield key, os.path.expandvars(value)
