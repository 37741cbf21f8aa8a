"""Sends errors in waves, with some faults in each, and then checks what came of them."""

import random
import time
from collections import Counter
from contextlib import ExitStack, suppress

import worker
from tests.faults.world import HOPELESS, NOISE, World, fingerprint_of
from tracefix.desk import Desk, OutOfTurn
from tracefix.models.order import Order
from tracefix.redact import Redactor

FAULTS_A_WAVE = 8
"""Each kill costs every running activity one of its tries, and some have only ten."""
WAVE_SECONDS = 360
HOW = (429, 502, "silence", "kill")


def every_fault():
    steps = [step for kind in worker.ACTIVITIES for step in kind(None).steps()]
    activities = [step.__temporal_activity_definition.name for step in steps]
    return [
        *(f"{name}.{when}" for name in activities for when in ("within", "after")),
        *(f"model.{how}" for how in (429, 500, 529, "silence", "kill")),
        *(f"forge-{what}.{how}" for what in ("commits", "refs", "pulls") for how in HOW),
        *["restart.temporal", "restart.bridge"] * 4,
    ]


class FaultRun:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.parts, self.fired = [], Counter()

    def suffer(self, faults, kinds=range(5)):
        """Gives the faults that found no moment to happen in three waves."""
        waiting, chances = self.random.sample(faults, len(faults)), Counter()
        while wave := list(dict.fromkeys(f for f in waiting if chances[f] < 3))[:FAULTS_A_WAVE]:
            fired = self._wave(wave, kinds)
            for fault in fired:
                waiting.remove(fault)
            self.fired.update(fired)
            chances.update(set(wave) - set(fired))
            print(f"{self.fired.total()} faults; the last: {', '.join(fired)}", flush=True)
        return waiting

    def check(self):
        world, ledger = self.world, self.world.ledger
        fixable = [part for part in self.parts if part % 5 not in (HOPELESS, NOISE)]
        ends = {HOPELESS: "unfixed", NOISE: "ignored"}
        assert {e.key.fingerprint: e.standing.state for e in ledger.errors.latest()} == {
            fingerprint_of(part): ends.get(part % 5, "closed") for part in self.parts
        }
        assert {one.ending.outcome for one in ledger.attempts.latest()} <= {
            "pr_opened",
            "cannot_fix",
        }
        branches = sorted(f"tracefix/{fingerprint_of(part)}-1" for part in fixable)
        assert sorted(pull["head"]["ref"] for pull in world.hosted.pulls()) == branches
        assert sorted(world.hosted.branches()) == ["main", *branches]
        assert world.asked_again == []
        assert world.sandboxes_left() == []

    def _wave(self, faults, kinds):
        world, restarts = self.world, []
        for fault in faults:
            if fault.startswith("restart."):
                restarts.append((time.monotonic() + self.random.uniform(1, 12), fault))
            else:
                (world.folder / "fault").write_text(str(self.random.choice([0, 0.002, 0.05, 0.5])))
                (world.folder / "fault").rename(world.armed / fault)
        first = 5 * (self.parts[-1] // 5 + 1) if self.parts else 0
        self.parts += [first + kind for kind in kinds]
        for kind in kinds:
            world.send(first + kind)
        if NOISE in kinds:
            world.sentry.answer_next(403)
            world.point_to(str(1000 + first))
            world.run_schedules()
        deadline = time.monotonic() + WAVE_SECONDS
        while restarts or not self._is_over():
            assert time.monotonic() < deadline, self._standing()
            for due, fault in list(restarts):
                if due < time.monotonic():
                    world.restart(fault.removeprefix("restart."))
                    restarts.remove((due, fault))
            self._play_the_reviewer()
            time.sleep(0.3)
        for fault in faults:
            (world.armed / fault).unlink(missing_ok=True)
        fired = [f for f in faults if f.startswith("restart.") or (world.fired / f).exists()]
        for file in world.fired.iterdir():
            file.unlink()
        return fired

    def _play_the_reviewer(self):
        ledger = self.world.ledger
        for record in ledger.attempts.latest(10):
            if record.question:
                order = Order(
                    command="approve", who="the run", via="cli", attempt=record.attempt.id
                )
                with suppress(OutOfTurn):
                    Desk(ledger, Redactor([])).take(order)
            elif record.ending and (url := record.ending.pull_request):
                self.world.hosted.close(url.rpartition("/")[2])

    def _is_over(self):
        states = self._standing()
        is_final = all(state in ("closed", "unfixed", "ignored") for state, _ in states)
        return is_final and len(states) == len(self.parts) and not self.world.ledger.inbox.size()

    def _standing(self):
        return [(e.standing.state, e.standing.reason) for e in self.world.ledger.errors.latest()]


def fault_run(folder, seed, faults, **options):
    """The faults that happened, those that did not, and how many errors there were."""
    with ExitStack() as stack:
        run = FaultRun(World(folder, stack), seed)
        missed = run.suffer(faults, **options)
        run.check()
    return run.fired, missed, len(run.parts)
