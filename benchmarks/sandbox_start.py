"""A warm bubblewrap start through `Sandbox.run`, beside a bare `podman run`."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.podman import IMAGE, private_podman
from tests.support.repos import commit, mirrored_tree
from tracefix.config.sandbox import SandboxConfig
from tracefix.sandbox import Job
from tracefix.sandbox.providers import open_sandbox

ROUNDS = 30
WARM_UP_ROUNDS = 3
FILES = 1000
BARE = "podman run"


def starts(folder: Path) -> dict[str, Callable[[], int]]:
    """Each runs `true`. A sandbox also lays one changed file over its snapshot's tree."""
    podman = str(private_podman())
    commit(folder / "origin", {f"p{n % 50}/m{n}.py": f"n = {n}\n" for n in range(FILES)})
    base = mirrored_tree(folder / "origin", folder / "mirror.git")
    commit(folder / "origin", {"p0/m0.py": "n = None\n"})
    job = Job(mirrored_tree(folder / "origin", folder / "mirror.git"), "true")

    def through(config: SandboxConfig) -> Callable[[], int]:
        sandbox = open_sandbox(config)
        key = sandbox.snapshot(Job(base, "true"), {"tree": base.id})
        return lambda: sandbox.run(key, job).exit_code

    # With no network to set up, which is the faster way to start it.
    bare = [podman, "run", "--rm", "--network=none", IMAGE, "true"]
    return {
        BARE: lambda: subprocess.run(bare).returncode,
        "bubblewrap": through(SandboxConfig(provider="bubblewrap")),
        "container": through(SandboxConfig(provider="container", engine=podman, image=IMAGE)),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        contenders = starts(Path(folder))
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for round_number in range(WARM_UP_ROUNDS + ROUNDS):
            # Each round has another order, so none always follows the same one's clean-up.
            names = list(contenders)[:: 1 if round_number % 2 else -1]
            for name in names:
                began = time.perf_counter()
                if exit_code := contenders[name]():
                    raise SystemExit(f"{name} exited with code {exit_code}.")
                if round_number >= WARM_UP_ROUNDS:
                    seconds[name].append(time.perf_counter() - began)
    bare = statistics.median(seconds[BARE])
    for name, times in seconds.items():
        low, median, high = (1000 * each for each in statistics.quantiles(times))
        print(
            f"{name:<11} median {median:5.0f} ms, quartiles {low:.0f} to {high:.0f} ms, "
            f"{median / 1000 / bare:.2f} of {BARE}"
        )


if __name__ == "__main__":
    main()
