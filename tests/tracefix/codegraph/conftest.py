import pytest

from tracefix import places


@pytest.fixture(autouse=True)
def graph_cache(tmp_path, monkeypatch):
    """Facts that an earlier run left behind would hide the parsing under test."""
    monkeypatch.setattr(places, "cache", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "graph" / "facts.sqlite"
