"""The `[model]` table."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from tracefix.config.section import Section


class Price(Section):
    """Dollars a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    """A tenth of `input` if unset."""
    cache_write: NonNegativeFloat | None = None
    """1.25 times `input` if unset."""


KNOWN_PRICES = {
    "claude-haiku-4-5": Price(input=1, output=5),
    "claude-haiku-5-5": Price(input=0.1, output=0.5),
    "claude-sonnet-4-6": Price(input=3, output=15),
    "claude-sonnet-5": Price(input=3, output=15),
    "claude-sonnet-5-5": Price(input=2, output=10, cache_read=0.1),
    "claude-opus-4-8": Price(input=5, output=25),
    "claude-opus-5": Price(input=5, output=25),
    "claude-opus-5-5": Price(input=4, output=20, cache_read=0.2),
}


class ModelConfig(Section):
    triage: str = "claude-haiku-5-5"
    agent: str = "claude-opus-5-5"
    review: str | None = None
    """The agent's model if unset."""
    reply_tokens: PositiveInt = 16_000
    prices: dict[str, Price] = {}

    def price_of(self, model: str) -> Price:
        return (KNOWN_PRICES | self.prices)[model]

    @model_validator(mode="after")
    def _no_model_is_free(self) -> Self:
        for model in (self.triage, self.agent, self.review or self.agent):
            if model not in KNOWN_PRICES | self.prices:
                raise ValueError(
                    f"names {model}, whose price is unknown, so give its `input` and `output` "
                    f'dollars a million tokens under [model.prices."{model}"]'
                )
        return self
