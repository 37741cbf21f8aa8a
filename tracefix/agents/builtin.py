"""The built-in agent. It keeps nothing in memory, so any worker can take its next turn."""

from dataclasses import dataclass

from tracefix import evidence
from tracefix.agents.tools.registry import DEFINITIONS, run_calls
from tracefix.agents.turns import Prompt, Step, ToolResult
from tracefix.agents.workbench import Workbench
from tracefix.dossier import Dossier, Text
from tracefix.git import SYMLINK, Tree
from tracefix.llm import Json, Model, Reply
from tracefix.models.attempt import Turn
from tracefix.redact import Redactor
from tracefix.runners.suite import Suite
from tracefix.templates import render

INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")
INSTRUCTION_CHARACTERS = 20_000


@dataclass(frozen=True)
class BuiltinAgent:
    model: Model
    model_name: str
    redactor: Redactor
    dossier: Dossier
    base: Tree
    suite: Suite | None

    def take(self, turn: Turn) -> tuple[Reply, Step]:
        """Each part is stored before the next begins, so a retry never pays for a reply twice."""
        number, dossier = turn.number, self.dossier
        before = dossier.step(number - 1).get() or Step()
        dossier.prompt(number).once(lambda: self._prompt(turn, before))
        reply = dossier.reply(number).once(lambda: self._ask(number))
        bench = Workbench(self.base, self.suite, before.pending)
        return reply, dossier.step(number).once(
            lambda: run_calls(reply.calls, bench, self.redactor)
        )

    def _ask(self, number: int) -> Reply:
        messages = [{"role": "user", "content": self.dossier.prompt(1).read().content}]
        for earlier in range(1, number):
            said = self.dossier.reply(earlier).read().content or [_text("(no usable reply)")]
            messages += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": self.dossier.prompt(earlier + 1).read().content},
            ]
        system = self.dossier.system.once(self._system).text
        return self.model.ask(self.model_name, system, messages, DEFINITIONS)

    def _system(self) -> Text:
        names = [name for name in INSTRUCTION_FILES if name in self.base.entries]
        # One of the two is often a link to, or a copy of, the other.
        texts = {self.base.text(n) or "": n for n in names if self.base.entries[n].mode != SYMLINK}
        instructions = self.redactor.source("\n\n".join(texts))[:INSTRUCTION_CHARACTERS]
        return Text(text=render("agent_system", instructions=instructions))

    def _prompt(self, turn: Turn, before: Step) -> Prompt:
        if turn.number == 1:
            news = [_text(self._opening(turn))]
        elif before.results:
            news = [_result(result, before, turn.refusal) for result in before.results]
        else:
            flaw = self.dossier.reply(turn.number - 1).read().flaw or "called no tool"
            news = [_text(f"Your last reply {flaw}. Nothing was done. Go on with a tool call.")]
        return Prompt(content=[*news, _text(_what_is_left(turn))])

    def _opening(self, turn: Turn) -> str:
        return render(
            "agent_opening",
            evidence=self.redactor.source(evidence.gather(self.dossier.event.read(), self.base)),
            command=self.suite and self.suite.command,
            tally=turn.baseline,
        )


def _what_is_left(turn: Turn) -> str:
    left = f"Left, counting this turn: {turn.turns_left} turns and {turn.tokens_left:,} tokens."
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
