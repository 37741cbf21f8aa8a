"""Takes one probe. A bad reading counts only if it repeats."""

from temporalio import workflow
from temporalio.workflow import execute_activity_method as run

with workflow.unsafe.imports_passed_through():
    from activities.probes import Appointment, ProbeActivities
    from tracefix.models.action import Reading
    from tracefix.models.proof import News
    from workflows import policies

TRIES = 4


async def take(appointment: Appointment) -> News | None:
    probe, readings = appointment.probe, list[Reading]()
    options = policies.titled(policies.PROBE, f"{probe.purpose}: {probe.action}")
    while True:
        readings.append(await run(ProbeActivities.read, probe, **options))
        # The first reading is expected to fail, and decides nothing.
        if reading := readings[0] if probe.purpose == "first" else settled(readings):
            read = probe.model_copy(update={"reading": reading})
            return await run(
                ProbeActivities.record, read, **policies.titled(policies.LEDGER, reading.result)
            )
        await workflow.sleep(appointment.confirm_seconds, summary="before reading again")


def settled(readings: list[Reading]) -> Reading | None:
    failures = [reading for reading in readings if reading.result == "failed"]
    if len(failures) > 1:
        return failures[-1]
    last = readings[-1]
    if last.result != "failed" and not last.is_unreachable:
        return last
    return (
        next(one for one in reversed(readings) if one not in failures)
        if len(readings) >= TRIES
        else None
    )
