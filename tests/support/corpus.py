"""The real bugs in `../shared/bugs`, built into repositories by the tool that comes with them."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.repos import git

_BUGS = Path(__file__).parents[3] / "shared" / "bugs"


def bug_names(pattern="*"):
    return sorted(folder.parent.name for folder in _BUGS.glob(f"{pattern}/case.json"))


@dataclass
class Bug:
    source: Path
    built: Path

    def __post_init__(self):
        self.repo, self.event = self.built / "repo", self.built / "event.json"
        self.meta = json.loads((self.source / "case.json").read_text())
        self.labels = json.loads((self.built / "patches" / "labels.json").read_text())

    @classmethod
    def build(cls, name, folder):
        tool = [sys.executable, _BUGS.parent / "tools" / "make-case"]
        subprocess.run([*tool, _BUGS / name, folder / name], check=True)
        return cls(_BUGS / name, folder / name)

    def patch(self, name):
        return self.built / "patches" / f"{name}.diff"

    def edits(self, name):
        """A labelled patch, as the edits of a verdict."""
        work = self.built / name
        git(self.built, "clone", "--quiet", self.repo, work)
        git(work, "apply", "--index", self.patch(name))
        return [
            {
                "path": path,
                "oldString": _text(self.repo / path),
                "newString": _text(work / path),
            }
            for path in git(work, "diff", "--cached", "--name-only").splitlines()
        ]

    def check_passes_on(self, branch):
        work = self.built / f"check-{branch.replace('/', '-')}"
        git(self.built, "clone", "--quiet", "--branch", branch, self.repo, work)
        libraries = self.built / "libraries"
        if self.meta["runtime_deps"] and not libraries.exists():
            install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--target", libraries]
            subprocess.run([*install, *self.meta["runtime_deps"]], check=True)
        path = os.pathsep.join(map(str, [work / self.meta["source_root"], libraries]))
        command = [sys.executable, "-S", self.source / "check.py"]
        return subprocess.run(command, env={"PYTHONPATH": path}).returncode == 0


def _text(path):
    return path.read_bytes().decode() if path.exists() else ""


@pytest.fixture
def make_bug(shared, tmp_path):
    return lambda name: Bug.build(name, tmp_path)
