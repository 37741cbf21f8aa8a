"""Describes a fix and takes it to the forge."""

from activities.step import Activities, step
from tracefix import description
from tracefix.dossier import Text
from tracefix.forge import PullRequest
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Proposal
from tracefix.models.error import Triage
from tracefix.models.usage import Usage


class Account(Value):
    """What only the workflow knows about a fix."""

    proposal: Proposal
    triage: Triage | None
    usage: Usage


class PublishingActivities(Activities):
    @step("read_base_head")
    def base_head(self, attempt: Attempt) -> str:
        base = self.clients.dossier(attempt).plan.read().base
        return self.clients.codebase(attempt.error).head(base)

    @step("describe")
    def describe(self, account: Account) -> None:
        clients, proposal, attempt = self.clients, account.proposal, account.proposal.attempt
        dossier = clients.dossier(attempt)
        text = description.Description(
            proposal=proposal,
            event=dossier.event.read(),
            occurrences=clients.ledger.errors.get(attempt.error).count.occurrences,
            triage=account.triage,
            verdict=dossier.verdict(proposal.turn),
            report=dossier.report(proposal),
            usage=account.usage,
            trail=dossier.trail(),
            workflow_url=clients.workflow_url(attempt.workflow_id),
        ).render(clients.redactor.text)
        dossier.description.once(lambda: Text(text=text))

    @step("open_pull_request")
    def open_pull_request(self, proposal: Proposal) -> PullRequest:
        clients, attempt = self.clients, proposal.attempt
        self.announce(attempt, "publishing")
        dossier, forge = clients.dossier(attempt), clients.codebase(attempt.error).forge
        plan, event = dossier.plan.read(), dossier.event.read()
        changes = clients.patched(proposal).changes_since(clients.tree(proposal))
        message = description.commit_message(event, dossier.verdict(proposal.turn))
        forge.push(plan.branch, proposal.commit, changes, clients.redactor.text(message))
        body = dossier.description.read().text
        return forge.open_draft(plan.branch, plan.base, description.title(event), body)
