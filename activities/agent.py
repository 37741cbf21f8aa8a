"""Runs the agent, one turn at a time."""

from activities.step import Activities, step
from tracefix.agents.builtin import BuiltinAgent
from tracefix.models import Value
from tracefix.models.attempt import Turn
from tracefix.models.usage import Usage


class TurnTaken(Value):
    usage: Usage
    can_fix: bool | None
    """None until the agent gives a verdict."""


class AgentActivities(Activities):
    @step("agent_turn")
    def take_turn(self, turn: Turn) -> TurnTaken:
        clients = self.clients
        self.announce(turn.attempt, f"turn {turn.number}")
        agent = BuiltinAgent(
            model=clients.model,
            model_name=clients.config.model.agent,
            redactor=clients.redactor,
            dossier=clients.dossier(turn.attempt),
            base=clients.tree(turn),
            suite=clients.suite(turn),
        )
        reply, done = agent.take(turn)
        return TurnTaken(usage=reply.usage, can_fix=done.verdict and done.verdict.can_fix)
