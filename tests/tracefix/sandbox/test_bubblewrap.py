import fcntl
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import eventually
from tests.support.repos import commit, mirrored_tree
from tracefix.config.sandbox import SandboxConfig
from tracefix.errors import InputError, TracefixError
from tracefix.git import EXECUTABLE, SYMLINK, File
from tracefix.sandbox import Job
from tracefix.sandbox.bubblewrap import Bubblewrap


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "snapshots"


@pytest.fixture
def box(folder):
    return Bubblewrap(SandboxConfig(), folder)


@pytest.fixture
def tree(make_tree):
    return make_tree({"a.txt": "a\n", "pkg/b.txt": "b\n", "old/c.txt": "c\n"})


def run(box, tree, command, setup="true", **fields):
    return box.run(box.snapshot(Job(tree, setup), {}), Job(tree, command, **fields))


def test_a_job_takes_variables_and_files_and_gives_output_and_reports(box, tree):
    box.check()
    command = 'cat a.txt; echo "$WORD" >&2; cp /sandbox/in/x /sandbox/out/y; exit 3'
    fields = {"variables": {"WORD": "$(hi)"}, "files": {"x": b"\xff"}, "reports": ["y", "absent"]}
    outcome = run(box, tree, command, **fields)
    assert (outcome.exit_code, outcome.output) == (3, "a\n$(hi)\n")
    assert outcome.reports == {"y": b"\xff"}


def test_a_run_is_the_given_tree_over_what_setup_wrote(box, tree):
    key = box.snapshot(Job(tree, "echo made > pkg/generated"), {})
    changed = tree.changed({"a.txt": None, "old/c.txt": None, "pkg/b.txt": None}).changed(
        {
            "a.txt/now-a-folder": File(b"inside\n"),
            "pkg/run": File(b"#!/bin/sh\necho ran\n", EXECUTABLE),
            "link": File(b"pkg/generated", SYMLINK),
            ".gitattributes": File(b"* export-ignore\n* text eol=crlf\n"),
        }
    )
    outcome = box.run(key, Job(changed, "ls . pkg; pkg/run; cat link a.txt/*"))
    assert outcome.output == ".:\na.txt\nlink\npkg\n\npkg:\ngenerated\nrun\nran\nmade\ninside\n"


def test_a_snapshot_serves_a_tree_from_another_mirror(box, tree, tmp_path):
    key = box.snapshot(Job(tree, "true"), {})
    commit(tmp_path / "other", {"a.txt": "other\n"})
    other = mirrored_tree(tmp_path / "other", tmp_path / "other.git")
    assert box.snapshot(Job(other, "true"), {}) == key
    assert box.run(key, Job(other, "ls; cat a.txt")).output == "a.txt\nother\n"


def test_the_key_follows_the_command_and_the_manifests(box, tree):
    recipes = [("true", {}), (":", {}), ("true", {"lock": "1"}), ("true", {"lock": "2"})]
    assert len({box.snapshot(Job(tree, setup), manifests) for setup, manifests in recipes}) == 4


def test_a_run_leaves_the_snapshot_as_it_was(box, tree):
    assert run(box, tree, "rm -r pkg && echo x > a.txt && touch /sandbox/env/x").exit_code == 0
    assert run(box, tree, "cat a.txt pkg/b.txt; ls /sandbox/env").output == "a\nb\n"


def test_racing_callers_build_a_snapshot_once(box, tree, monkeypatch):
    builds, build = [], box._build
    monkeypatch.setattr(box, "_build", lambda *given: builds.append(1) or build(*given))
    with ThreadPoolExecutor(4) as threads:
        keys = set(threads.map(lambda _: box.snapshot(Job(tree, "sleep 0.2"), {}), range(4)))
    assert len(keys) == len(builds) == 1


def test_a_failed_setup_shows_its_output_and_leaves_nothing(box, tree, folder):
    with pytest.raises(TracefixError, match=r"(?s)exit code 7.*\.tracefix\.toml.*no such package"):
        box.snapshot(Job(tree, "chmod 0 pkg; echo no such package; exit 7"), {})
    assert [path for path in folder.iterdir() if path.is_dir()] == []


def test_the_worker_follows_no_symlink_that_sandboxed_code_made(box, tree, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "b.txt").write_text("planted")
    key = box.snapshot(Job(tree, f"rm -r pkg old; ln -s {outside} pkg; ln -s {outside} old"), {})
    changed = tree.changed({"pkg/b.txt": File(b"new"), "old/c.txt": None})
    command = f"cat pkg/b.txt; cd /sandbox/out; ln -s {outside}/b.txt link; mkfifo pipe; mkdir dir"
    outcome = box.run(key, Job(changed, command, reports=["link", "pipe", "dir"]))
    assert (outcome.output, outcome.reports) == ("new", {})
    assert [path.read_text() for path in outside.iterdir()] == ["planted"]


def test_the_workers_files_and_variables_are_out_of_sight(box, tree, home, monkeypatch):
    home.mkdir(exist_ok=True)
    (home / "note").write_text("planted")
    monkeypatch.setenv("NOTE", "planted")
    look = f"env; cat {home}/note {__file__}"
    outcome = run(box, tree, f"cat seen; {look}", setup=f"({look}) > seen; true")
    assert "PATH=" in outcome.output
    assert "planted" not in outcome.output


def test_only_setup_has_the_network(box, tree):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        connect = f'"$TRACEFIX_PYTHON" -c "{code}"'
        assert "ConnectionRefusedError" in run(box, tree, connect, setup=connect).output


def test_setup_borrows_the_index_settings_and_the_snapshot_keeps_none(
    box, tree, tmp_path, folder, monkeypatch
):
    (tmp_path / "private.pem").write_text("certificate")
    settings = f"[global]\nproxy = http://u:planted@127.0.0.1\ncert = {tmp_path}/private.pem\n"
    (tmp_path / "pip.conf").write_text(f"{settings}user = true\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_CERT", raising=False)
    monkeypatch.delenv("PIP_PROXY", raising=False)
    setup = (
        'env > ~/log; [ -n "$PIP_PROXY" ] && [ -z "$PIP_USER" ] && grep -q certificate "$PIP_CERT"'
    )
    assert "PIP_" not in run(box, tree, "env", setup=setup).output
    assert not any(b"planted" in p.read_bytes() for p in folder.rglob("*") if p.is_file())


def test_a_mount_that_holds_the_state_folder_does_not_show_it(
    box, tree, home, tmp_path, monkeypatch
):
    home.mkdir(exist_ok=True)
    (home / "note").write_text("planted")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    setup = f"ls {tmp_path} > seen; cat {home}/note >> seen; true"
    seen = run(box, tree, "cat seen", setup=setup).output
    assert "origin" in seen
    assert "planted" not in seen


@pytest.mark.parametrize(
    ("limits", "command", "words"),
    [
        ({"test_seconds": 0.3}, "exec >&- 2>&-; sleep 600", "time limit"),
        ({"output_megabytes": 1}, "yes", "1 MB of output"),
    ],
)
def test_a_command_is_stopped_at_its_limits(folder, tree, limits, command, words):
    outcome = run(Bubblewrap(SandboxConfig(**limits), folder), tree, command)
    assert words in outcome.limit
    assert len(outcome.output) < 2**21


def test_no_process_outlives_its_job(box, tree, folder):
    holder = "exec 9> lock; flock 9 && { setsid sleep 600 >&- 2>&- & }"
    lock = folder / box.snapshot(Job(tree, holder), {}) / "repo/lock"

    def is_free():
        with lock.open() as file:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    assert eventually(is_free)


@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [
        ("setting up uid map: Permission denied", "apparmor_restrict_unprivileged_userns"),
        ("Cannot make overlay mount on /newroot/sandbox/repo", "Linux 5.11"),
    ],
)
def test_a_machine_that_refuses_the_sandbox_gets_the_remedy(
    box, tmp_path, monkeypatch, complaint, remedy
):
    stand_in = tmp_path / "bwrap"
    stand_in.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 0.11 || ! echo "{complaint}"\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InputError, match=f"{complaint}.*{remedy}"):
        box.check()


def test_another_system_is_told_that_it_needs_linux(box, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(InputError, match="needs Linux"):
        box.check()


def test_the_interpreter_is_a_setting(folder):
    Bubblewrap(SandboxConfig(python=sys.executable), folder).check()
    with pytest.raises(InputError, match=r"sandbox\.python"):
        Bubblewrap(SandboxConfig(python=str(folder / "absent")), folder).check()
