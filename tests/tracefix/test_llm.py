from contextlib import closing

import pytest

from tracefix.config.model import ModelConfig
from tracefix.errors import TracefixError, TransientError
from tracefix.llm import Model, Request
from tracefix_app.demo.scripted_model import Raw


@pytest.fixture
def ask(model):
    def answered_with(raw):
        model.turns = [raw]
        with closing(Model(ModelConfig())) as client:
            return client.ask(Request("agent", "claude-opus-5", "", [{}], [{"name": "tool"}], 100))

    return answered_with


def test_cost_counts_cache_reads_and_writes(ask):
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    usage = ask(Raw(200, {"content": [], "usage": {f"{k}_tokens": 10**6 for k in kinds}})).usage
    assert (usage.tokens, usage.dollars) == (4 * 10**6, 5 + 25 + 0.5 + 6.25)


def test_a_rate_limit_says_how_long_to_wait_and_the_sdk_does_not_retry(ask, model):
    with pytest.raises(TransientError) as raised:
        ask(Raw(429, {}, {"retry-after": "17"}))
    assert (raised.value.retry_after, len(model.requests)) == (17, 1)


def test_a_spending_cap_is_final(ask):
    body = {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}
    with pytest.raises(TracefixError, match="spending limit") as raised:
        ask(Raw(429, body))
    assert not isinstance(raised.value, TransientError)
