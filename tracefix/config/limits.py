"""The `[limits]`, `[budget]` and `[approval]` tables."""

from typing import Annotated

from pydantic import Field, PositiveInt

from tracefix.config.section import Section

Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
YEAR_HOURS = 24 * 366


class LimitsConfig(Section):
    turns: PositiveInt = 30
    tokens: PositiveInt = 3_000_000
    dollars: Dollars = 10
    minutes: float = Field(120, gt=0, le=YEAR_HOURS * 60)
    attempts: PositiveInt = 3
    """For each error."""
    cooldown_hours: float = Field(6, ge=0, le=YEAR_HOURS)


class BudgetConfig(Section):
    daily_dollars: Dollars = 50
    daily_tokens: PositiveInt = 50_000_000
    attempts_at_once: PositiveInt = 2


class ApprovalConfig(Section):
    timeout_hours: float = Field(72, gt=0, le=YEAR_HOURS)
    unauthenticated: bool = True
    """Whether an answer that is sent straight to Temporal counts."""
