"""The suite here is a shell script that prints TAP, so the real sandbox needs no installs."""

import pytest

from tracefix.config.sandbox import SandboxConfig
from tracefix.errors import TracefixError
from tracefix.gate.judge import judge
from tracefix.git import File
from tracefix.runners.suite import Suite
from tracefix.sandbox.providers import open_sandbox

SETTINGS = '[sandbox]\nsetup = "true"\ntest = "sh suite"'


def tap(*points):
    lines = ["TAP version 13", *points, f"1..{len(points)}"]
    return "cat <<'END'\n" + "\n".join(lines) + "\nEND\n"


@pytest.fixture
def verdict(sandbox, make_tree):
    def judged(before, after, **changes):
        suite = Suite(sandbox, make_tree({".tracefix.toml": SETTINGS, "suite": before}))
        patched = suite.base.changed({"suite": File(after.encode()), **changes})
        return judge(suite, suite.baseline(), patched)

    return judged


def test_failures_that_were_there_do_not_reject(verdict):
    report = verdict(tap("ok a", "not ok b"), tap("ok a", "not ok b", "ok new"))
    assert (report.level, report.before.passed, report.after.passed) == ("tested", 1, 2)
    assert report.warnings == ["Failing before the patch as well as with it: `b`."]


def test_parameters_may_differ_between_runs(verdict):
    report = verdict(tap("ok a", "not ok f::t[0x1]"), tap("ok a", "not ok f::t[0x2]"))
    assert report.level == "tested"


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (
            tap("ok a", "not ok b"),
            tap("not ok a", "ok b"),
            "1 test newly fails with the patch: `a`",
        ),
        (tap("ok a"), tap("ok a", "not ok `new`"), "`'new'`"),
        (tap("ok a", "not ok b"), tap("ok a", "not ok b", "not ok b"), "`b`"),
        (tap("ok f::t[1]", "not ok f::t[2]"), tap("not ok f::t[1]", "ok f::t[2]"), "`f::t`"),
        (tap("ok a"), "echo TAP version 13; echo ok a", "no longer runs"),
        (tap("ok a"), "true", "no longer reports"),
        (tap("ok a"), tap(), "no test passes"),
        (tap("ok a"), tap("ok a") + "exit 1", "exits with code 1"),
        ("true", "exit 4", "exited with code 4"),
    ],
)
def test_what_breaks_is_rejected_with_the_reason(verdict, before, after, words):
    report = verdict(before, after)
    assert report.level == "rejected"
    assert words in report.reason
    assert report.reason in [check.detail for check in report.checks if not check.passed]


def test_a_patch_cannot_choose_its_own_test_command(verdict):
    settings = {".tracefix.toml": File(b'[sandbox]\ntest = "true"')}
    report = verdict("true", "echo broken; false", **settings)
    assert (report.level, report.output) == ("rejected", "broken")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("true", ":", "only its exit code"),
        (tap("ok a", "ok b"), tap("ok a", "ok b # SKIP"), "skipped or gone with it: `b`"),
        (tap(), tap("ok new"), "base commit has no tests"),
        (tap(), tap(), "has a test to run"),
    ],
)
def test_thin_evidence_is_said_to_be_thin(verdict, before, after, words):
    report = verdict(before, after)
    assert report.level == "tested"
    assert words in " ".join([report.reason, *report.warnings])


def test_a_base_that_hangs_has_no_baseline(make_tree):
    base = make_tree({".tracefix.toml": SETTINGS, "suite": "sleep 600"})
    with pytest.raises(TracefixError, match="time limit"):
        Suite(open_sandbox(SandboxConfig(test_seconds=0.2)), base).baseline()
