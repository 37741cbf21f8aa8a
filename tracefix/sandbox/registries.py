"""The hosts that package managers use when told of no other. Each is asked, so none goes stale."""

import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache

_ASK_PIP = (
    "from pip._internal.models.index import PyPI; print(PyPI.netloc, PyPI.file_storage_domain)"
)
_QUESTIONS = [
    [sys.executable, "-P", "-c", _ASK_PIP],
    ["npm", "config", "get", "registry"],
    ["yarn", "config", "get", "registry"],
    ["go", "env", "GOPROXY", "GOSUMDB"],
]
# One with a port or a login was configured, and IndexSettings knows it already.
_HOST = re.compile(r"(?:^|[\s,|])(?:https?://)?([a-z][\w-]*(?:\.[\w-]+)+)(?=[/\s,|]|$)")


def default_hosts() -> list[str]:
    installed = ((shutil.which(program), *arguments) for program, *arguments in _QUESTIONS)
    return [host for command in installed if command[0] for host in _hosts_in_answer_to(command)]


@cache
def _hosts_in_answer_to(command: tuple[str, ...]) -> list[str]:
    with tempfile.TemporaryDirectory() as no_project:
        done = subprocess.run(
            command, cwd=no_project, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    return [] if done.returncode else _HOST.findall(done.stdout)
