"""Runs the agent one turn at a time, and passes on an error whose cause it found elsewhere."""

from activities.step import Activities, step
from tracefix.agents.builtin import BuiltinAgent
from tracefix.agents.turns import Step
from tracefix.agents.workbench import Workbench
from tracefix.git import Tree
from tracefix.ledger.entries import Occurrence
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Links, Proposal, Turn
from tracefix.models.usage import Usage


class TurnTaken(Value):
    usage: Usage
    can_fix: bool | None
    """None until the agent gives a verdict."""


class AgentActivities(Activities):
    @step("agent_turn")
    def take_turn(self, turn: Turn) -> TurnTaken:
        clients, attempt = self.clients, turn.attempt
        self.announce(attempt, f"turn {turn.number}")
        dossier, codebase = clients.dossier(attempt), clients.codebase(attempt.error)
        before = dossier.step(turn.number - 1).get() or Step()
        bench = Workbench(
            clients.tree(turn),
            clients.suite(turn),
            before.pending,
            commit=turn.commit,
            linked=self._linked_trees(attempt),
            outside=codebase.outside,
        )
        agent = BuiltinAgent(
            model=clients.model,
            model_name=clients.config.model.agent,
            redactor=clients.redactor,
            dossier=dossier,
            bench=bench,
            graph=codebase.config.graph,
            find_release=lambda release: codebase.commit_of(release, turn.commit),
        )
        reply, done = agent.take(turn, before)
        return TurnTaken(usage=reply.usage, can_fix=done.verdict and done.verdict.can_fix)

    @step("explain_no_fix")
    def explain_no_fix(self, proposal: Proposal) -> str:
        """If the cause lies in a linked repository, this may also make it that one's error."""
        clients, error = self.clients, proposal.attempt.error
        dossier = clients.dossier(proposal.attempt)
        verdict, event = dossier.verdict(proposal.turn), dossier.event.read()
        if verdict.repository is None:
            return "The agent found no safe fix."
        found = f"The cause lies in the repository {verdict.repository}"
        # Only once, or two repositories could pass an error back and forth.
        if event.referral or not clients.codebase(error).config.graph.fix_links:
            return f"{found}."
        analysis = f"An attempt on {error.repository} traced this here: {verdict.root_cause}"
        referred = clients.ledger.errors.event(error).model_copy(
            update={"repository": verdict.repository, "referral": clients.redactor.text(analysis)}
        )
        theirs = error.model_copy(update={"repository": verdict.repository})
        source, key = clients.ledger.errors.get(error).source, f"referral/{proposal.attempt.id}"
        clients.ledger.inbox.accept([Occurrence(source, key, theirs, True, lambda: referred)])
        return f"{found}, and the error was passed on to it."

    def _linked_trees(self, attempt: Attempt) -> dict[str, Tree]:
        clients = self.clients
        linked = {
            name: clients.codebases[name]
            for name in clients.codebase(attempt.error).config.graph.links
        }
        pinned = clients.dossier(attempt).links.once(
            lambda: Links(
                commits={name: other.head(other.base()) for name, other in linked.items()}
            )
        )
        return {
            name: linked[name].tree(at) for name, at in pinned.commits.items() if name in linked
        }
