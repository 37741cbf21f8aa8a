"""Finds the outside programs that tracefix runs, and fetches the missing ones from conda-forge."""

import asyncio
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tracefix import places
from tracefix.errors import InputError


@dataclass(frozen=True)
class Program:
    command: str
    package: str
    """A conda-forge match specification."""
    oldest: tuple[int, int]
    version_pattern: str = r"(\d+)\.(\d+)"

    def locate(self) -> Path:
        """The program on PATH if it is new enough, else a copy that is fetched once."""
        on_path = shutil.which(self.command)
        if on_path and self._is_new_enough(on_path):
            return Path(on_path)
        prefix = places.cache() / "programs" / re.sub(r"[^\w.]+", "-", self.package)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        complete = prefix / ".complete"
        with FileLock(f"{prefix}.lock"):
            if not complete.exists():
                # Its own thread, because the caller's may already run an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, self._fetch(prefix)).result()
                complete.touch()
        return prefix / "bin" / self.command

    def _is_new_enough(self, path: str) -> bool:
        printed = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        version = re.search(self.version_pattern, printed)
        return version is not None and tuple(map(int, version.groups())) >= self.oldest

    async def _fetch(self, prefix: Path) -> None:
        import rattler  # slow to import, and needed once a machine

        try:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [self.package], virtual_packages=machine)
            await rattler.install(records, prefix, show_progress=False)
        except Exception as error:  # rattler's errors share no base class
            cause = " ".join(str(error).split())
            raise InputError(
                f"Could not fetch `{self.command}` from conda-forge ({cause}); "
                f"install {self.package} yourself and put it on PATH."
            ) from error


# conda-forge's build calls itself 0.0.0-DEV, so go by the server inside it.
TEMPORAL = Program("temporal", "temporalio-cli>=1.7", (1, 31), r"Server (\d+)\.(\d+)")
# Overlay mounts came with 0.11.
BUBBLEWRAP = Program("bwrap", "bubblewrap>=0.11", (0, 11))
