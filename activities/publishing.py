"""Describes a fix and takes it to the forge."""

import hashlib

from activities.step import Activities, step
from tracefix import description
from tracefix.dossier import Text
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Proposal
from tracefix.models.error import Triage
from tracefix.models.order import Order
from tracefix.models.pull import Pull
from tracefix.models.usage import Usage


class Account(Value):
    """What only the workflow knows about a fix."""

    proposal: Proposal
    turns: int
    triage: Triage | None
    is_by_hand: bool = False
    """Then the branch stays with the person who asked for it, and needs no approval."""


class Course(Value):
    """What is to become of a fix. Read late, since days can pass while an attempt waits."""

    diff: str
    """Its digest."""
    publish: str
    why: str = ""
    """Why it needs approval, besides `publish`."""
    approval_seconds: float


class Publication(Value):
    proposal: Proposal
    approval: Order | None
    takes_slot: bool


class PublishingActivities(Activities):
    @step("read_base_head")
    def base_head(self, attempt: Attempt) -> str:
        base = self.clients.dossier(attempt).plan.read().base
        return self.clients.codebase(attempt.error).head(base)

    @step("describe")
    def describe(self, account: Account) -> Course:
        clients, proposal = self.clients, account.proposal
        slot = clients.dossier(proposal.attempt).description(proposal)
        slot.once(lambda: Text(text=self._description(account)))
        diff = clients.patched(proposal).diff_since(clients.tree(proposal))
        publish = clients.codebase(proposal.attempt.error).config.publish
        cautions = clients.dossier(proposal.attempt).cautions(proposal)
        is_held = cautions and publish == "auto" and not account.is_by_hand
        return Course(
            diff=hashlib.sha256(diff.encode(errors="surrogatepass")).hexdigest()[:16],
            publish="approve" if is_held else publish,
            why=" ".join(cautions)[:2000],
            approval_seconds=clients.config.approval.timeout_hours * 3600,
        )

    @step("open_pull_request")
    def open_pull_request(self, publication: Publication) -> Pull:
        clients, proposal = self.clients, publication.proposal
        attempt = proposal.attempt
        self.announce(attempt, "publishing")
        dossier, forge = clients.dossier(attempt), clients.codebase(attempt.error).forge
        plan, event = dossier.plan.read(), dossier.event.read()
        changes = clients.patched(proposal).changes_since(clients.tree(proposal))
        # Redacted before it is wrapped, since a line break in the middle would disguise a secret.
        summary = clients.redactor.text(dossier.verdict(proposal.turn).summary)
        message = description.commit_message(event, summary)
        commit = forge.push(plan.branch, proposal.commit, changes, message)
        body = description.approved(dossier.description(proposal).read().text, publication.approval)
        opened = forge.open_draft(plan.branch, plan.base, description.title(event), body)
        pull = Pull(
            attempt=attempt, branch=plan.branch, base=plan.base, commit=commit, **dict(opened)
        )
        if publication.takes_slot:
            clients.ledger.pulls.add(pull)
        return pull

    def _description(self, account: Account) -> str:
        clients, proposal, attempt = self.clients, account.proposal, account.proposal.attempt
        dossier, triage = clients.dossier(attempt), account.triage
        return description.Description(
            proposal=proposal,
            event=dossier.event.read(),
            occurrences=clients.ledger.errors.get(attempt.error).count.occurrences,
            triage=triage,
            turns=account.turns,
            verdict=dossier.verdict(proposal.turn),
            report=dossier.report(proposal),
            usage=clients.ledger.spend.on_attempt(attempt.id)
            + (triage.usage if triage else Usage()),
            trail=dossier.trail(),
            cautions=dossier.cautions(proposal),
            workflow_url=clients.workflow_url(attempt.workflow_id),
        ).render(clients.redactor.text)
