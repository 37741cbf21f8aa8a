"""The bubblewrap provider: Linux namespaces around this machine's own interpreters."""

import hashlib
import json
import os
import platform
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from tracefix import places
from tracefix.config.sandbox import SandboxConfig
from tracefix.errors import InputError, TracefixError, TransientError
from tracefix.git import Entry
from tracefix.programs import BUBBLEWRAP
from tracefix.sandbox import ENV, INPUTS, REPO, REPORTS, Job, Outcome, checkout
from tracefix.sandbox.indexes import IndexSettings
from tracefix.sandbox.leftovers import read_plain_file, scratch_folder
from tracefix.sandbox.process import MEGABYTE, supervise
from tracefix.sandbox.toolchain import Toolchain

Options = list[str | Path]

_HOME = "/sandbox/home"
_REMOVED = "/sandbox/removed"
_ISOLATION = (
    "--unshare-all --unshare-user --uid 1000 --gid 1000 --hostname sandbox --cap-drop ALL "
    "--die-with-parent --proc /proc --dev /dev"
)
_ETC = {
    "/etc/passwd": f"sandbox:x:1000:1000::{_HOME}:/bin/sh\n".encode(),
    "/etc/group": b"sandbox:x:1000:\n",
    "/etc/hosts": b"127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_NAME_SERVICE = [Path("/etc/resolv.conf"), Path("/etc/hosts")]


class Bubblewrap:
    """Keeps each snapshot in `folder/KEY`: `repo`, `env`, and the listing of the tree in `repo`."""

    def __init__(self, config: SandboxConfig, folder: Path) -> None:
        self._config = config
        self._folder = folder

    def check(self) -> None:
        with scratch_folder(self._ready_folder) as scratch:
            (scratch / "repo").mkdir()
            overlay: Options = ["--overlay-src", scratch / "repo", "--tmp-overlay", REPO]
            self._enter(scratch, "true", overlay, {}, self._config.test_seconds)

    def snapshot(self, setup: Job, manifests: Mapping[str, str]) -> str:
        key = self._key(setup, manifests)
        with FileLock(self._ready_folder / f"{key}.lock"):
            if not (self._folder / key).exists():
                with scratch_folder(self._folder) as scratch:
                    self._build(setup, scratch).rename(self._folder / key)
        return key

    def run(self, snapshot: str, job: Job) -> Outcome:
        kept = self._folder / snapshot
        if not kept.exists():
            raise TransientError(f"Snapshot {snapshot} is gone; trying again will rebuild it.")
        listing = json.loads((kept / "tree.json").read_bytes())
        built_from = {path: Entry(*entry) for path, entry in listing.items()}
        removed = b"".join(os.fsencode(f"{p}\0") for p in checkout.removed(job.tree, built_from))
        with scratch_folder(self._folder) as scratch:
            # The worker writes a layer of its own and the sandbox does the deleting, so the
            # worker never touches a path that set-up could have turned into a symlink.
            checkout.write(job.tree, scratch / "changes", over=built_from)
            options: Options = [
                *("--overlay-src", kept / "repo", "--overlay-src", scratch / "changes"),
                *("--tmp-overlay", REPO),
                *("--overlay-src", kept / "env", "--tmp-overlay", ENV),
                *_exported(job.variables),
            ]
            command = f"xargs -0 rm -rf -- < {_REMOVED} || exit\n{job.command}"
            files = _inputs(job) | {_REMOVED: removed}
            outcome = self._enter(scratch, command, options, files, self._config.test_seconds)
            limit = self._config.output_megabytes * MEGABYTE
            found = {name: read_plain_file(scratch / "out" / name, limit) for name in job.reports}
        return replace(outcome, reports={n: data for n, data in found.items() if data is not None})

    @cached_property
    def _toolchain(self) -> Toolchain:
        return Toolchain.find(self._config.python)

    @cached_property
    def _bwrap(self) -> Path:
        return BUBBLEWRAP.locate()

    @property
    def _ready_folder(self) -> Path:
        if platform.system() != "Linux":
            raise InputError(
                f"The sandbox needs Linux and this is {sys.platform}; "
                "run tracefix in a Linux virtual machine or in WSL 2."
            )
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self._folder

    def _key(self, setup: Job, manifests: Mapping[str, str]) -> str:
        inputs = (sorted(each.items()) for each in (setup.variables, setup.files, manifests))
        facts = (setup.command, *inputs, self._toolchain, platform.machine())
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

    def _build(self, setup: Job, scratch: Path) -> Path:
        built = scratch / "snapshot"
        (built / "env").mkdir(parents=True)
        checkout.write(setup.tree, built / "repo", over={})
        (built / "tree.json").write_text(json.dumps(setup.tree.entries))
        indexes = IndexSettings.of_host(self._toolchain.node)
        options: Options = [
            "--share-net",
            *self._read_only([*_NAME_SERVICE, *indexes.paths]),
            *("--bind", built / "repo", REPO, "--bind", built / "env", ENV),
            *_exported({**indexes.variables, **setup.variables}),
        ]
        files = _inputs(setup) | {f"{_HOME}/.npmrc": indexes.npmrc_file}
        outcome = self._enter(scratch, setup.command, options, files, self._config.setup_seconds)
        if outcome.limit or outcome.exit_code:
            raise _setup_failure(outcome)
        return built

    def _enter(
        self,
        scratch: Path,
        command: str,
        options: Options,
        files: Mapping[str, bytes],
        seconds: float,
    ) -> Outcome:
        """Run a command in the surroundings that every job has, plus `options` and `files`."""
        common: Options = [*_ISOLATION.split(), "--chdir", REPO]
        for name, inside in (("tmp", "/tmp"), ("home", _HOME), ("out", REPORTS)):
            (scratch / name).mkdir()
            common += ["--bind", scratch / name, inside]
        for number, (inside, content) in enumerate({**_ETC, **files}.items()):
            (scratch / str(number)).write_bytes(content)
            common += ["--ro-bind", scratch / str(number), inside]
        common += self._read_only(self._toolchain.paths)
        common += _exported(
            {
                "HOME": _HOME,
                "LANG": "C.UTF-8",
                "PATH": ":".join([f"{ENV}/bin", *self._toolchain.search_path]),
                "TRACEFIX_PYTHON": str(self._toolchain.python.executable),
            }
        )
        return self._start([*common, *options], command, seconds)

    def _start(self, options: Sequence[str | Path], command: str, seconds: float) -> Outcome:
        shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
        # The options go by file, because an index's password must stay out of process lists.
        with tempfile.TemporaryFile() as arguments, tempfile.TemporaryFile() as status:
            arguments.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            arguments.seek(0)
            keep = arguments.fileno(), status.fileno()
            argv = [str(self._bwrap), "--args", str(keep[0]), "--json-status-fd", str(keep[1])]
            argv += [shell, "-c", command]
            outcome = supervise(argv, keep, seconds, self._config.output_megabytes)
            status.seek(0)
            # bubblewrap reports an exit code only for a command that it managed to start.
            if outcome.limit or b'"exit-code"' in status.read():
                return outcome
        if outcome.exit_code < 0:
            raise TransientError("The sandbox was killed from outside; check the worker's memory.")
        raise _start_failure(outcome.output, self._bwrap)

    def _read_only(self, paths: Iterable[Path]) -> Options:
        """Mounts for the paths, with an empty folder over any private one that they hold."""
        private = [each.resolve() for each in (Path.home(), places.home(), self._folder)]
        options: Options = []
        for path in filter(os.path.exists, paths):
            real = path.resolve()
            options += ["--ro-bind", real, path]
            for folder in private:
                if folder.is_relative_to(real) and folder.exists():
                    options += ["--tmpfs", path / folder.relative_to(real)]
        return options


def _inputs(job: Job) -> dict[str, bytes]:
    return {f"{INPUTS}/{name}": content for name, content in job.files.items()}


def _exported(variables: Mapping[str, str]) -> list[str]:
    return [word for name, value in variables.items() for word in ("--setenv", name, value)]


def _setup_failure(outcome: Outcome) -> TracefixError:
    problem = (
        f"ran past {outcome.limit}; shorten it, or raise the limit in tracefix.toml's [sandbox]"
        if outcome.limit
        else f"failed with exit code {outcome.exit_code}; "
        "put a command that works in a fresh clone under [sandbox] setup in .tracefix.toml"
    )
    return TracefixError(f"The project's set-up {problem}.\n\n{outcome.output[-2000:]}".strip())


def _start_failure(output: str, bwrap: Path) -> InputError:
    complaint = " ".join(output.split())
    if "overlay" in complaint:
        remedy = "use Linux 5.11 or newer, with XDG_CACHE_HOME on a local disk"
    else:
        remedy = (
            f"allow user namespaces for {bwrap} (on Ubuntu 24.04 with an AppArmor profile or "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; in a container, "
            "by running it privileged)"
        )
    return InputError(f"The sandbox cannot start here ({complaint}); {remedy}.")
