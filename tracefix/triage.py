"""Asks a small model whether an error deserves an attempt."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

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
    call = next((call for call in reply.calls if call.name == "submit_triage"), None)
    try:
        answer = _Answer.model_validate(call and call.input)
    except ValidationError:
        return None
    return Triage(
        decision=Decision(answer.decision),
        reasoning=answer.reasoning[:2000],
        confidence=answer.confidence,
        occurrences=occurrences,
        usage=reply.usage,
    )
