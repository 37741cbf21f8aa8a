"""The one list of tools that any agent is offered."""

from collections.abc import Sequence

from pydantic import ValidationError

from tracefix.agents.tools import Tool
from tracefix.agents.tools.changing import EditFile, RunTests, SubmitVerdict, WriteFile
from tracefix.agents.tools.reading import ReadFile, Source
from tracefix.agents.turns import Step, ToolResult
from tracefix.agents.workbench import Workbench
from tracefix.edits import Refusal
from tracefix.llm import ToolCall, complaint, tool_definition
from tracefix.redact import Redactor

CALLS_A_TURN = 25

_KINDS: list[type[Tool]] = [Source, ReadFile, WriteFile, EditFile, RunTests, SubmitVerdict]
TOOLS = {kind.name: kind for kind in _KINDS}
DEFINITIONS = [tool_definition(name, kind) for name, kind in TOOLS.items()]


def run_calls(calls: Sequence[ToolCall], bench: Workbench, redactor: Redactor) -> Step:
    results, trail, verdict_call_id = [], [], None
    for number, call in enumerate(calls, start=1):
        label = call.name
        try:
            if number > CALLS_A_TURN:
                raise Refusal(f"Only {CALLS_A_TURN} calls are run in one turn.")
            tool = _parse(call)
            label = f"{call.name} {tool.subject}"
            text, is_error = tool.run(bench), False
        except Refusal as refusal:
            text, is_error = str(refusal), True
        results.append(ToolResult(call_id=call.id, text=redactor.source(text), is_error=is_error))
        trail.append(" ".join(redactor.text(label).split())[:200] + " (refused)" * is_error)
        if bench.verdict and verdict_call_id is None:
            verdict_call_id = call.id
    return Step(
        results=results,
        trail=trail,
        pending=bench.pending,
        verdict=bench.full_verdict,
        verdict_call_id=verdict_call_id,
    )


def _parse(call: ToolCall) -> Tool:
    if call.name not in TOOLS:
        raise Refusal(f"There is no such tool. The tools are: {', '.join(TOOLS)}.")
    try:
        return TOOLS[call.name].model_validate(call.input)
    except ValidationError as error:
        raise Refusal(complaint(error)) from None
