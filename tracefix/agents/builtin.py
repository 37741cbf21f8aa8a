"""The built-in agent. It keeps nothing in memory, so any worker can take its next turn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tracefix.agents.tools.registry import definitions
from tracefix.agents.turns import Briefing, Prompt, Step, ToolResult
from tracefix.agents.workbench import Workbench
from tracefix.config.graph import GraphConfig
from tracefix.config.model import ModelConfig
from tracefix.dossier import Dossier
from tracefix.evidence.gathering import gather
from tracefix.git import SYMLINK
from tracefix.llm import Json, Reply, Request
from tracefix.meter import Meter
from tracefix.models.attempt import Turn
from tracefix.redact import Redactor
from tracefix.templates import render

INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")
INSTRUCTION_CHARACTERS = 20_000


@dataclass(frozen=True)
class BuiltinAgent:
    meter: Meter
    config: ModelConfig
    redactor: Redactor
    dossier: Dossier
    open_bench: Callable[[], Workbench]
    graph: GraphConfig
    find_release: Callable[[str], str | None]

    @cached_property
    def bench(self) -> Workbench:
        """Only the first turn's prompt needs one."""
        return self.open_bench()

    def ask(self, turn: Turn) -> Reply:
        """The prompt and the reply are stored, so a retry never pays for a reply twice."""
        self.dossier.prompt(turn.number).once(lambda: self._prompt(turn))
        return self.meter.once(self.dossier.reply(turn.number), lambda: self._request(turn.number))

    def _request(self, number: int) -> Request:
        messages = [{"role": "user", "content": self.dossier.prompt(1).read().content}]
        counted = 0
        for earlier in range(1, number):
            reply = self.dossier.reply(earlier).read()
            said, counted = reply.content or [_text("(no usable reply)")], reply.usage.tokens
            messages += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": self.dossier.prompt(earlier + 1).read().content},
            ]
        briefing = self.dossier.briefing.once(self._briefing)
        return Request(
            purpose="agent",
            model=self.config.agent,
            system=briefing.system,
            messages=messages,
            tools=briefing.tools,
            reply_tokens=self.config.reply_tokens,
            counted_tokens=counted,
        )

    def _briefing(self) -> Briefing:
        files = filter(None, map(self.bench.base.read, INSTRUCTION_FILES))
        # One of the two is often a link to, or a copy of, the other.
        texts = dict.fromkeys(file.content for file in files if file.mode != SYMLINK)
        instructions = self.redactor.source(b"\n\n".join(texts).decode("utf-8-sig", "replace"))
        system = render(
            "agent_system", instructions=instructions[:INSTRUCTION_CHARACTERS], graph=self.graph
        )
        return Briefing(system=system, tools=definitions(self.bench))

    def _prompt(self, turn: Turn) -> Prompt:
        before = self.dossier.step(turn.number - 1).get() or Step()
        if turn.number == 1:
            news = [_text(self._opening(turn))]
        elif before.results:
            news = [_result(result, before, turn.refusal) for result in before.results]
        else:
            flaw = self.dossier.reply(turn.number - 1).read().flaw or "called no tool"
            news = [_text(f"Your last reply {flaw}. Nothing was done. Go on with a tool call.")]
        return Prompt(content=[*news, _text(_what_is_left(turn))])

    def _opening(self, turn: Turn) -> str:
        event, suite = self.dossier.event.read(), self.bench.suite
        released = (
            self.find_release(event.release) if event.release and self.bench.history else None
        )
        return render(
            "agent_opening",
            evidence=self.redactor.source(gather(event, self.bench, released)),
            command=suite and suite.command,
            tally=turn.baseline,
        )


def _what_is_left(turn: Turn) -> str:
    left = f"Left, counting this turn: {turn.turns_left} turns and at most {turn.left}."
    return f"{left} Call submit_verdict now." if turn.is_nearly_last else left


def _result(result: ToolResult, step: Step, refusal: str | None) -> Json:
    if refusal and result.call_id == step.verdict_call_id:
        text = (
            f"Your verdict was refused. {refusal}\n\nThe edits inside it were discarded, so send "
            "them all again, corrected. Edits made with edit_file or write_file are still pending."
        )
        result = ToolResult(call_id=result.call_id, text=text, is_error=True)
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": result.text,
        "is_error": result.is_error,
    }


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
