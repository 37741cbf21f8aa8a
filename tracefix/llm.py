"""One call to the Messages API, and what came of it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, NonNegativeInt, ValidationError

from tracefix.config.model import ModelConfig, Price
from tracefix.errors import InputError, TracefixError, TransientError
from tracefix.http import retry_after
from tracefix.models import Value
from tracefix.models.usage import Usage

if TYPE_CHECKING:
    import anthropic

Json = dict[str, Any]
Answer = TypeVar("Answer", bound=BaseModel)
TIMEOUT_SECONDS = 600

_FLAWS = {
    "max_tokens": "was cut off at the output limit; make smaller calls",
    "model_context_window_exceeded": "was cut off because the conversation is too long",
    "refusal": "was a refusal",
    "schema_enforcement_failed": "did not match the tools' schemas",
}
_SPENDING_CAPS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")


class ToolCall(Value):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class Reply(Value):
    content: list[Json] = []
    """Blocks as the API gave them, since thinking has to go back unchanged."""
    flaw: str | None = None
    """Why the content was thrown away."""
    usage: Usage = Usage()

    @property
    def calls(self) -> list[ToolCall]:
        return [ToolCall(**block) for block in self.content if block.get("type") == "tool_use"]

    def answer(self, tool: str, kind: type[Answer]) -> Answer | None:
        """The input of its call to the tool, unless there is none or it is off-schema."""
        with suppress(ValidationError):
            return kind.model_validate(next((c.input for c in self.calls if c.name == tool), None))
        return None


class _Tokens(BaseModel):
    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None

    def at(self, price: Price) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        microdollars = (
            self.input_tokens * price.input
            + self.output_tokens * price.output
            + read * (price.input / 10 if price.cache_read is None else price.cache_read)
            + written * (price.input * 1.25 if price.cache_write is None else price.cache_write)
        )
        return Usage(
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            dollars=microdollars / 1e6,
        )


class _Message(BaseModel):
    content: Any = None
    stop_reason: str | None = None
    usage: _Tokens = _Tokens()


def api_key() -> str:
    if key := os.environ.get("ANTHROPIC_API_KEY", "").strip():
        return key
    raise InputError("ANTHROPIC_API_KEY is not set; export it with a key for the model's API.")


class Model:
    def __init__(self, config: ModelConfig) -> None:
        import anthropic  # a second to import, which commands that need no model are spared

        self._config = config
        # With an explicit key the SDK looks for no other credential on this machine.
        self._client = anthropic.Anthropic(
            api_key=api_key(), max_retries=0, timeout=TIMEOUT_SECONDS
        )

    def close(self) -> None:
        self._client.close()

    def ask(self, model: str, system: str, messages: Sequence[Any], tools: Sequence[Any]) -> Reply:
        import anthropic

        try:
            response = self._client.messages.with_raw_response.create(
                model=model,
                max_tokens=self._config.reply_tokens,
                # One breakpoint that attempts on a repository share, one that follows the end.
                system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
                cache_control={"type": "ephemeral"},
                tools=tools,
                messages=messages,
            )
        except anthropic.APIConnectionError as error:
            raise TransientError(
                f"The model's API could not be reached ({error.message.rstrip('.')}); "
                "check the network and ANTHROPIC_BASE_URL."
            ) from error
        except anthropic.APIStatusError as error:
            raise _explained(error) from error
        return _reply(response.http_response.read(), self._config.price_of(model))


def _reply(body: bytes, price: Price) -> Reply:
    """Whatever came back costs a turn and no more; asking again would pay for it twice."""
    usage = Usage()
    with suppress(ValidationError):
        message = _Message.model_validate_json(body)
        usage = message.usage.at(price)
        if flaw := _FLAWS.get(message.stop_reason or ""):
            return Reply(flaw=flaw, usage=usage)
        reply = Reply(content=message.content, usage=usage)
        return reply if reply.calls else Reply(content=_spoken(reply.content), usage=usage)
    return Reply(flaw="was not a well-formed message", usage=usage)


def _spoken(content: list[Json]) -> list[Json]:
    """The API refuses a conversation that holds a blank text block."""
    return [block for block in content if str(block.get("text", "")).strip()]


def _explained(error: "anthropic.APIStatusError") -> TracefixError:
    status = error.status_code
    said = f"The model's API answered {status} ({error.message[:300]})"
    if any(cap in str(error.body) for cap in _SPENDING_CAPS):
        return TracefixError(f"{said}; raise the account's spending limit.")
    if status in (408, 409, 429) or status >= 500:
        return TransientError(f"{said}.", retry_after(error.response.headers))
    remedy = "ANTHROPIC_API_KEY" if status in (401, 403) else "the account and the [model] settings"
    return TracefixError(f"{said}; check {remedy}.")


def tool_definition(name: str, arguments: type[BaseModel]) -> Json:
    """A model's docstring describes the tool, and its fields are the tool's input."""
    schema = arguments.model_json_schema()
    description = " ".join(schema.pop("description").split())
    return {"name": name, "description": description, "input_schema": _untitled(schema)}


def _untitled(schema: Any) -> Any:
    """Titles repeat the property names, and would be paid for in every call."""
    if isinstance(schema, dict):
        return {
            key: _untitled(value)
            for key, value in schema.items()
            if not (key == "title" and isinstance(value, str))
        }
    return schema


def complaint(error: ValidationError) -> str:
    problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
    return f"The input does not match the schema ({'; '.join(problems)})."
