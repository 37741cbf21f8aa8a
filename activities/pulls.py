"""Looks at a pull request: what has become of it, and what there is to follow up."""

import asyncio
from datetime import timedelta
from functools import cache
from itertools import islice

from temporalio import activity

from activities import notices
from activities.async_step import async_step
from activities.budget import tell_budget
from activities.step import Activities, step
from tracefix.config.repos import HostedRepo
from tracefix.forge.talk import Talk
from tracefix.ledger.attempts import AttemptRecord
from tracefix.ledger.pulls import PullRecord
from tracefix.ledger.tables import now
from tracefix.models import Value
from tracefix.models.attempt import Attempt, Outcome
from tracefix.models.follow_up import FollowUp, Summons, key_of_pull
from tracefix.models.proof import Proof, Stage
from tracefix.models.pull import Pull, PullState, Turnabout, Watch
from tracefix.models.run import ErrorRun
from tracefix.models.talk import PullView
from tracefix.upkeep.survey import Survey, is_a_person_s

STALE_REQUEST = timedelta(days=30)
LAST_WORDS = 3


class Sight(Value):
    is_open: bool
    is_ours: bool
    poll_seconds: float
    turnabout: Turnabout | None = None
    follow_up: Summons | None = None
    """The one that is under way, or next."""


class PullActivities(Activities):
    @step("read_pull_request")
    def look(self, watch: Watch) -> Sight:
        codebase = self.clients.repository(watch.repository)
        ours, talk, view = self.clients.ledger.pulls.find(watch), codebase.talk, None
        if talk and watch.number:
            view = talk.pull(watch.number)
            state = view.state if view else PullState.CLOSED
        else:
            state = codebase.forge.state_of(ours.pull) if ours else PullState.CLOSED
        follow_up = self._under_way(watch)
        if talk and view and state is PullState.OPEN and not follow_up:
            follow_up = self._next(watch, talk, view, ours)
        has_turned = ours and ours.state is not state
        return Sight(
            is_open=state is PullState.OPEN,
            is_ours=ours is not None,
            poll_seconds=codebase.config.poll_seconds,
            turnabout=self._turnabout(ours.pull, state, view) if ours and has_turned else None,
            follow_up=follow_up,
        )

    @async_step("report_turnabout")
    async def report(self, turnabout: Turnabout) -> None:
        """The ledger hears last: until then, a report that was cut short is made again."""
        client, task_queue = activity.client(), activity.info().task_queue
        error = turnabout.pull.attempt.error
        await client.start_workflow(
            "ErrorWorkflow",
            ErrorRun(error=error),
            id=error.workflow_id,
            task_queue=task_queue,
            start_signal="pull_request_changed",
            start_signal_args=[turnabout],
        )
        await asyncio.to_thread(notices.of_turnabout, self.clients, turnabout)
        await asyncio.to_thread(self._record, turnabout)
        await tell_budget(client, task_queue, "look_again")

    @step("note_merge")
    def note_merge(self, pull: Pull) -> None:
        clients = self.clients
        issue = clients.ledger.errors.event(pull.attempt.error).issue
        if issue and (tracker := clients.reception.trackers.get(issue.source)):
            tracker.note(issue, f"A fix by tracefix was merged: {pull.url or pull.branch}")

    def _record(self, turnabout: Turnabout) -> None:
        ledger = self.clients.ledger
        if turnabout.state is PullState.MERGED:
            ledger.issues.unlink(turnabout.pull.attempt.error)
            self._await_the_deploy(turnabout)
        ledger.pulls.note(turnabout)

    def _await_the_deploy(self, merge: Turnabout) -> None:
        ledger, attempt = self.clients.ledger, merge.pull.attempt
        error, record = ledger.errors.get(attempt.error), ledger.attempts.get(attempt.id)
        seconds = (now() - error.first_seen).total_seconds()
        merged = Proof(
            attempt=attempt,
            action=record.action if record else None,
            stage=Stage.MERGED,
            merged_at=now(),
            merge_commit=merge.merge_commit,
            usual_gap=seconds / max(error.count.in_production, 1),
        )
        ledger.proofs.add_merge(merged)

    def _under_way(self, watch: Watch) -> Summons | None:
        for record in self._follow_ups(watch)[-1:]:
            if record.ending is None:
                errand = self.clients.dossier(record.attempt).follow_up.read().errand
                return Summons(attempt=record.attempt, errand=errand)
        return None

    def _next(
        self, watch: Watch, talk: Talk, view: PullView, ours: PullRecord | None
    ) -> Summons | None:
        clients, codebase = self.clients, self.clients.repository(watch.repository)
        assert isinstance(codebase.config, HostedRepo)
        if codebase.config.publish == "dry_run":
            return None
        records, origin = self._follow_ups(watch), ours.pull.attempt if ours else None
        dossiers = [clients.dossier(record.attempt) for record in records]
        event = clients.dossier(origin).event.get() if origin else None
        survey = Survey(
            codebase=codebase,
            talk=talk,
            redactor=clients.redactor,
            pull=view,
            earlier=list(filter(None, (dossier.follow_up.get() for dossier in dossiers))),
            memory=list(filter(None, (dossier.exchange.get() for dossier in dossiers))),
            origin=origin if event else None,
            on_the_stack=event.affected_files if event else [],
        )
        since = max(
            clients.ledger.cursors.of(f"forge/{watch.repository}").since, now() - STALE_REQUEST
        )
        if (found := survey.next(codebase.config.mention, since.replace(microsecond=0))) is None:
            return None
        number = records[-1].attempt.number + 1 if records else 1
        attempt = Attempt(error=key_of_pull(watch.repository, view.number), number=number)
        stored = clients.dossier(attempt).follow_up.once(lambda: found)
        clients.ledger.attempts.begin(attempt, _title(stored))
        return Summons(attempt=attempt, errand=stored.errand)

    def _follow_ups(self, watch: Watch) -> list[AttemptRecord]:
        """Oldest first."""
        key = key_of_pull(watch.repository, watch.number or 0)
        return sorted(self.clients.ledger.attempts.of(key), key=lambda one: one.attempt.number)

    def _turnabout(self, pull: Pull, state: PullState, view: PullView | None) -> Turnabout:
        talk, why = self.clients.codebase(pull.attempt.error).talk, ""
        if talk and view and state is PullState.CLOSED:
            remarks = [one for one in talk.remarks(view.number) if is_a_person_s(one) and one.body]
            may_write = cache(talk.may_write)
            last = list(
                islice((r for r in reversed(remarks) if may_write(r.author.login)), LAST_WORDS)
            )
            said = (f"{remark.author.login}: {remark.body[:1500]}" for remark in reversed(last))
            why = self.clients.redactor.untrusted("\n".join(said))
            for record in self._follow_ups(pull.watch)[-1:]:
                if record.ending and record.ending.outcome is Outcome.ALREADY_FIXED:
                    why = record.ending.reason
        return Turnabout(
            pull=pull, state=state, why=why, merge_commit=view.merge_commit if view else None
        )


def _title(follow_up: FollowUp) -> str:
    who = f" from {follow_up.remark.author.login}" if follow_up.remark else ""
    return f"Pull request {follow_up.pull.number}: {follow_up.errand}{who}"
