import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(50_000)  # as the command does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    f"tests.support.{module.stem}"
    for module in sorted(Path(__file__).with_name("support").glob("[a-z]*.py"))
]

# No test, and nothing a test starts, may reach a real model or a real Temporal.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "CLAUDE", "AWS_", "TEMPORAL_", "SENTRY_", "OTEL_")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEFIX_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared():
    """Public samples that are kept beside the checkout, not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
