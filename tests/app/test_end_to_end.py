"""From a crash in a real process to a draft pull request, with only the model scripted."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import APP_SOURCE, SECRET, TRACE, Service, document, tracefix
from tests.support.processes import eventually
from tracefix.config.storage import StorageConfig
from tracefix.ledger import Ledger

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
REPORTING = """\
import runpy, sys, sentry_sdk
sentry_sdk.init(sys.argv[1], release="shop@1.0", environment="production")
runpy.run_module("shop")
"""


def wait_for_state(state):
    with closing(Ledger(StorageConfig())) as ledger:
        eventually(lambda: any(e.standing.state == state for e in ledger.errors.latest()), 180)


@pytest.mark.parametrize("kind", ["gitea", "github"])
def test_a_crash_reported_to_bugsink_becomes_one_draft(
    kind, request, bugsink, model, shop, tmp_path
):
    hosted = request.getfixturevalue(kind).create(shop)
    tracker = {"kind": "bugsink", "url": bugsink.url, "token": bugsink.token}
    service = Service.configure(
        tmp_path, repos={"shop": hosted.settings}, sources={"errors": APP_SOURCE | tracker}
    )
    dsn = bugsink.project(f"{service.url}/webhooks/errors/{SECRET}")

    with service.running() as process:
        for _ in range(2):
            crash = subprocess.run([sys.executable, "-B", "-c", REPORTING, dsn], cwd=shop)
            assert crash.returncode == 1
        wait_for_state("pr_opened")

    assert process.returncode == 0
    (pull,) = hosted.pulls()
    assert pull["draft"]
    assert pull["body"].startswith("## Root cause")
    assert f"{bugsink.url}/issues/issue/" in pull["body"]
    assert sorted(hosted.branches()) == ["main", pull["head"]["ref"]]
    hosted.clone(pull["head"]["ref"], tmp_path / "fixed")
    assert subprocess.run([sys.executable, "-m", "shop"], cwd=tmp_path / "fixed").returncode == 0
    log = (tmp_path / "up.log").read_text()
    assert not any(secret in log for secret in (SECRET, bugsink.token, hosted.settings["token"]))


def test_the_demo_says_that_it_is_scripted_and_shows_the_fix():
    done = tracefix("demo", stdin=subprocess.DEVNULL)

    assert done.returncode == 0, done.stderr
    for shown in ("scripted", "TypeError", "## Root cause", "+    if coupon and", "Temporal UI"):
        assert shown in done.stdout


def test_a_wheel_installed_elsewhere_fixes_and_serves(model, shop, trace_file, tmp_path):
    uv, environment = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "environment"
    subprocess.run([*uv, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    pins = ["--constraints", CHECKOUT / "constraints.txt"]
    subprocess.run([*uv, "pip", "install", "--python", environment, *pins, wheel], check=True)
    command = [environment / "bin" / "tracefix"]

    repo = {"forge": "local", "url": "shop", "publish": "dry_run"}
    service = Service.configure(tmp_path, repos={"shop": repo}, sources={"app": APP_SOURCE})
    with service.running(command=command):
        assert service.send(TRACE).status_code == 202
        wait_for_state("proposed")
        fixed = document("fix", trace_file, "--repo", shop, command=command, cwd=tmp_path)

    assert fixed["outcome"] == "pr_opened"
