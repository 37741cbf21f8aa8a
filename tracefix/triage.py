"""Asks a small model whether an error deserves an attempt."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from tracefix.evidence import describe_error
from tracefix.llm import Model, Reply, tool_definition
from tracefix.models.error import Decision, Triage
from tracefix.models.event import ErrorEvent
from tracefix.templates import render


class _Answer(BaseModel):
    """Give your decision on this error."""

    decision: Annotated[
        Literal["fix", "ignore", "monitor"], BeforeValidator(lambda word: str(word).lower())
    ]
    reasoning: str = Field(description="Two or three sentences, for the team to read.")
    confidence: float = Field(ge=0, le=1)


def ask(model: Model, name: str, event: ErrorEvent, occurrences: int) -> Reply:
    error = describe_error(event, with_locals=False)
    question = render("triage", event=event, error=error, occurrences=occurrences)
    return model.ask(
        name,
        render("triage_system"),
        [{"role": "user", "content": question}],
        [tool_definition("submit_triage", _Answer)],
    )


def read(reply: Reply, occurrences: int) -> Triage | None:
    """None if the reply holds no decision."""
    if (answer := reply.answer("submit_triage", _Answer)) is None:
        return None
    return Triage(
        decision=Decision(answer.decision),
        reasoning=answer.reasoning[:2000],
        confidence=answer.confidence,
        occurrences=occurrences,
        usage=reply.usage,
    )
