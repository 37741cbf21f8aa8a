import os

import pytest

from tracefix.sandbox.snapshots import Snapshots


@pytest.fixture
def snapshots(tmp_path):
    """With room for two."""
    return Snapshots(tmp_path, 2.5 / 1024)


def add(snapshots, *keys):
    for key in keys:
        snapshots.ensure(key, lambda folder: (folder / "data").write_bytes(os.urandom(2**20)))


def kept(folder):
    return "".join(sorted(each.name for each in folder.iterdir() if each.is_dir()))


def test_the_snapshot_used_longest_ago_goes_first(snapshots, tmp_path):
    add(snapshots, "a", "b")
    os.utime(tmp_path / "a", (1, 1))
    os.utime(tmp_path / "b", (2, 2))
    with snapshots.using("a"):
        pass
    add(snapshots, "c")
    assert kept(tmp_path) == "ac"


def test_a_snapshot_in_use_or_just_built_is_never_evicted(tmp_path):
    snapshots = Snapshots(tmp_path, 1e-9)
    add(snapshots, "a")
    with snapshots.using("a"):
        add(snapshots, "b", "c")
        assert kept(tmp_path) == "ac"
    add(snapshots, "d")
    assert kept(tmp_path) == "d"
