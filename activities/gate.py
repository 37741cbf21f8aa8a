"""Builds the sandbox, applies a verdict's edits and has the gate judge them."""

from activities.step import Activities, step
from tracefix import edits
from tracefix.dossier import Text
from tracefix.gate.judge import judge
from tracefix.git import Tree
from tracefix.models import Value
from tracefix.models.attempt import Proposal, Site
from tracefix.models.gate import GateReport, Level, Tally


class Judgement(Value):
    level: Level
    reason: str
    feedback: str
    """What the agent is told if the patch goes back to it."""


class GateActivities(Activities):
    @step("spawn_sandbox")
    def spawn_sandbox(self, site: Site) -> str:
        self.announce(site.attempt, "installing the project's dependencies")
        return self.clients.suite(site).prepare()

    @step("baseline_tests")
    def baseline_tests(self, site: Site) -> Tally:
        self.announce(site.attempt, "running the tests before any change")
        baseline = self.clients.dossier(site.attempt).baseline(site.commit)
        return baseline.once(self.clients.suite(site).baseline).tally

    @step("apply_edits")
    def apply_edits(self, proposal: Proposal) -> str | None:
        """Why the edits do not apply, or None if they do."""
        self.announce(proposal.attempt, "applying the edits")
        try:
            diff = self.clients.patched(proposal).diff_since(self.clients.tree(proposal))
        except edits.Refusal as refusal:
            return self.clients.redactor.text(str(refusal))[:2000]
        if not diff:
            return "It changes nothing. Send edits, or canFix: false."
        slot = self.clients.dossier(proposal.attempt).diff(proposal)
        slot.once(lambda: Text(text=self.clients.redactor.source(diff)))
        return None

    @step("gate")
    def gate(self, proposal: Proposal) -> Judgement:
        self.announce(proposal.attempt, "testing the fix")
        slot = self.clients.dossier(proposal.attempt).report(proposal)
        report = slot.once(lambda: self._judge(proposal, self.clients.patched(proposal)))
        redact = self.clients.redactor.text
        return Judgement(
            level=report.level,
            reason=redact(report.reason)[:2000],
            feedback=redact(f"{report.reason[:2000]}\n\n{report.output[:6000]}"),
        )

    def _judge(self, proposal: Proposal, patched: Tree) -> GateReport:
        baseline = self.clients.dossier(proposal.attempt).baseline(proposal.commit).read()
        return judge(self.clients.suite(proposal), baseline, patched)
