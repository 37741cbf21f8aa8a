"""Follows a fix into production, and tells of what it does there."""

import asyncio
from datetime import datetime, timedelta
from itertools import islice

from temporalio import activity

from activities import notices
from activities.async_step import async_step
from activities.probes import Appointment
from activities.step import Activities, step
from tracefix.config.deploy import DeployConfig
from tracefix.ledger.releases import storable
from tracefix.ledger.tables import now
from tracefix.markdown import code, prose
from tracefix.models import Value
from tracefix.models.attempt import Attempt
from tracefix.models.proof import News, Probe, Proof, Stage
from tracefix.models.pull import Pull
from tracefix.models.run import ErrorRun
from tracefix.production import deploys, recurrence
from tracefix.production.lineage import Lineage
from tracefix.templates import render

LONGEST_WAIT = timedelta(days=30)
"""For a deploy. After that, only one that is told of is noticed."""


class Due(Value):
    """With nothing set, there is nothing to wait for."""

    appointment: Appointment | None = None
    news: News | None = None
    look_at: datetime | None = None


class ProofActivities(Activities):
    @step("look_at_production")
    def look(self, attempt: Attempt) -> Due:
        proofs = self.clients.ledger.proofs
        due = self._due(proof) if (proof := proofs.get(attempt)) else Due()
        proofs.expect_a_look(attempt, due.look_at or (now() if due != Due() else None))
        return due

    @step("comment_on_production")
    def comment(self, news: News) -> None:
        attempt = news.proof.attempt
        codebase, number = self.clients.codebase(attempt.error), self._pull(attempt).number
        if codebase.talk and number and codebase.config.publish != "dry_run":
            body = render("production", news=news, prose=prose)
            codebase.talk.say(number, body, f"production/{news.verdict}")

    @step("resolve_issue")
    def resolve(self, news: News) -> None:
        clients, attempt = self.clients, news.proof.attempt
        config, issue = (
            clients.codebase(attempt.error).config,
            clients.ledger.errors.event(attempt.error).issue,
        )
        tracker = issue and clients.reception.trackers.get(issue.source)
        if issue and tracker and config.deploy.resolve and config.publish != "dry_run":
            pull = self._pull(attempt)
            tracker.resolve(
                issue, f"Resolved by tracefix: {pull.url or pull.branch}\n\n{prose(news.reason)}"
            )

    @async_step("report_on_production")
    async def report(self, news: News) -> None:
        """The ledger hears last: until then, a report that was cut short is made again."""
        error = news.proof.attempt.error
        if news.aftermath:
            await activity.client().start_workflow(
                "ErrorWorkflow",
                ErrorRun(error=error),
                id=error.workflow_id,
                task_queue=activity.info().task_queue,
                start_signal="production_showed",
                start_signal_args=[news.aftermath],
            )
        pull = await asyncio.to_thread(self._pull, news.proof.attempt)
        await asyncio.to_thread(notices.of_production, self.clients, news, pull)
        await asyncio.to_thread(self.clients.ledger.proofs.advance, news.proof)

    def _due(self, proof: Proof) -> Due:
        config = self.clients.codebase(proof.attempt.error).config.deploy
        for probe in self.clients.ledger.probes.of_attempt(proof.attempt.id):
            if probe.purpose == "first" and not probe.reading:
                return Due(appointment=Appointment(probe=probe, confirm_seconds=0))
        if not proof.merged_at or proof.stage in (Stage.RETURNED, Stage.SUPERSEDED):
            return Due()
        lineage = self._lineage(proof)
        if proof.stage is Stage.MERGED:
            proof = self._live_if_deployed(proof, proof.merged_at, config, lineage)
        if proof.live_at and proof.action and not proof.status:
            return self._reading_that_counts(proof, proof.action, proof.live_at, config)
        quiet_at = proof.live_at and proof.live_at + recurrence.quiet_window(proof, config)
        if proof.stage is Stage.LIVE and quiet_at and quiet_at <= now():
            self._ask_the_tracker(proof)
        if news := self._recurrence(proof, config, lineage):
            return Due(news=news)
        if (
            proof.stage is Stage.MERGED
            and proof.merged_at
            and now() < proof.merged_at + LONGEST_WAIT
        ):
            return Due(look_at=deploys.next_look(config, proof.merged_at, now()))
        if proof.stage is Stage.LIVE and quiet_at and not proof.attempt.error.is_written_report:
            return (
                Due(look_at=quiet_at)
                if now() < quiet_at
                else Due(news=self._silence(proof, config))
            )
        return Due()

    def _live_if_deployed(
        self, proof: Proof, merged_at: datetime, config: DeployConfig, lineage: Lineage
    ) -> Proof:
        proofs = self.clients.ledger.proofs
        latest = next(iter(proofs.deploys(proof.attempt.error.repository)), None)
        if because := deploys.why_live(config, lineage, latest, now() - merged_at):
            proof = proof.model_copy(
                update={"stage": Stage.LIVE, "live_at": now(), "live_because": because}
            )
            proofs.advance(proof)
        return proof

    def _reading_that_counts(
        self, proof: Proof, action: str, live_at: datetime, config: DeployConfig
    ) -> Due:
        attempt = proof.attempt
        if now() < (settled := live_at + timedelta(minutes=config.settle_minutes)):
            return Due(look_at=settled)
        probe = Probe.of_fix(attempt, action, "deploy")
        self.clients.ledger.probes.queue(probe)
        return Due(appointment=Appointment(probe=probe, confirm_seconds=config.confirm_seconds))

    def _recurrence(self, proof: Proof, config: DeployConfig, lineage: Lineage) -> News | None:
        sightings = self.clients.ledger.releases.of(proof.attempt.error)
        event = self.clients.dossier(proof.attempt).event.get()
        crashed_in = storable(event.release if event else None)
        seen = recurrence.has_returned(proof, config, sightings, lineage.holds_fix, crashed_in)
        if seen is None:
            return None
        where = f"in the release {code(seen.release)}" if seen.release else "after the deploy"
        reason = f"It was seen {where}, on {seen.last_seen:%Y-%m-%d at %H:%M} UTC."
        failure = f"{proof.failure} The error came back. {reason}".strip()
        proof = proof.model_copy(update={"stage": Stage.RETURNED, "failure": failure})
        return News(proof=proof, verdict="returned", reason=reason)

    def _silence(self, proof: Proof, config: DeployConfig) -> News:
        ledger, error = self.clients.ledger, proof.attempt.error
        window = recurrence.spoken(recurrence.quiet_window(proof, config))
        reason = f"{proof.live_because} The error has not come back in {window}."
        settled = (proof.live_at or now()) + timedelta(minutes=config.settle_minutes)
        if old := [one.release for one in ledger.releases.of(error) if one.last_seen > settled]:
            reason += f" Events from older releases do not count: {', '.join(map(code, old[:5]))}."
        quiet = proof.model_copy(update={"stage": Stage.QUIET})
        action = ledger.actions.get(error.repository, proof.action) if proof.action else None
        if action and action.status == "regressed":
            return News(proof=quiet, verdict="doubted", reason=f"{reason} Its Action still fails.")
        return News(proof=quiet, verdict="resolved", reason=reason)

    def _ask_the_tracker(self, proof: Proof) -> None:
        """It sends no webhook for an issue that is still open, so its silence proves nothing."""
        clients = self.clients
        issue = clients.ledger.errors.event(proof.attempt.error).issue
        if not (
            issue and proof.live_at and (tracker := clients.reception.trackers.get(issue.source))
        ):
            return
        recent = [
            event.model_copy(update={"issue": issue, "project": issue.project})
            for event in islice(tracker.events(issue, 0, 60), 10)
            if event.occurred_at and event.occurred_at > proof.live_at
        ]
        clients.ledger.inbox.accept(clients.reception.entries(issue.source, recent))

    def _lineage(self, proof: Proof) -> Lineage:
        error = proof.attempt.error
        told = reversed(self.clients.ledger.proofs.deploys(error.repository))
        names = {deploy.release: deploy.commit for deploy in told if deploy.release}
        return Lineage(
            self.clients.codebase(error), self._pull(proof.attempt), proof.merge_commit, names
        )

    def _pull(self, attempt: Attempt) -> Pull:
        (pull,) = (
            one.pull
            for one in self.clients.ledger.pulls.of(attempt.error)
            if one.pull.attempt == attempt
        )
        return pull
