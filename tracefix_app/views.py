"""Errors and attempts as the documents that `--json` prints. Their fields are public."""

from typing import Any

from tracefix.blobs import BlobStore
from tracefix.dossier import Dossier
from tracefix.intake.fingerprint import fingerprint
from tracefix.ledger import Ledger
from tracefix.ledger.attempts import AttemptRecord
from tracefix.ledger.errors import ErrorRecord
from tracefix.ledger.retention import EXPIRY_NOTE, has_expired
from tracefix.models.action import Action
from tracefix.models.attempt import NEXT_STEPS
from tracefix.models.dispatch import Dispatch
from tracefix.models.event import ErrorEvent
from tracefix.models.gate import GateReport
from tracefix.models.proof import Probe

Document = dict[str, Any]

ACTION = "inventoryActionNodeId"
READINGS_SHOWN = 10
_OF_A_PROOF = {"stage", "merged_at", "live_at", "live_because", "status", "failure"}


def event(found: ErrorEvent) -> Document:
    derived = {"title": found.title, "fingerprint": fingerprint(found)}
    return derived | found.model_dump(mode="json")


def error(record: ErrorRecord) -> Document:
    return {
        **dict(record.key),
        "title": record.title,
        **dict(record.count),
        "first_seen": record.first_seen.isoformat(),
        "last_seen": record.last_seen.isoformat(),
        **record.standing.model_dump(mode="json"),
    }


def attempt(record: AttemptRecord) -> Document:
    ending = record.ending.model_dump(mode="json") if record.ending else {}
    fields = (
        "outcome",
        "reason",
        "level",
        "root_cause",
        "branch",
        "pull_request",
        "turns",
        "usage",
    )
    return {
        "id": record.attempt.id,
        **dict(record.attempt.error),
        "title": record.title,
        "stage": record.stage,
        ACTION: record.action,
        "started_at": record.started_at.isoformat(),
        "ended_at": record.ended_at and record.ended_at.isoformat(),
        **{name: ending.get(name) for name in fields},
        "next_step": record.ending and NEXT_STEPS[record.ending.outcome],
        "awaiting": record.question
        and record.question.model_dump(mode="json", exclude={"proposal"}),
    }


def attempt_in_full(record: AttemptRecord, ledger: Ledger, blobs: BlobStore) -> Document:
    dossier = Dossier(blobs, record.attempt)
    latest = record.question or record.ending
    proposal = latest.proposal if latest and not has_expired(record) else None
    description = proposal and dossier.description(proposal).get()
    diff = proposal and dossier.diff(proposal).get()
    report = dossier.report(proposal) if proposal else None
    proof = ledger.proofs.get(record.attempt)
    return attempt(record) | {
        "description": description and description.text,
        "diff": diff and diff.text,
        "checks": _checks(report) if report else [],
        "warnings": report.warnings if report else [],
        "spec_validation_warnings": record.ending.spec_validation_warnings
        if record.ending
        else report.spec_warnings
        if report
        else [],
        "production": proof and proof.model_dump(mode="json", include=_OF_A_PROOF),
        "probes": list(map(probe, ledger.probes.of_attempt(record.attempt.id))),
        "trail": dossier.trail(),
        "notes": [EXPIRY_NOTE] if has_expired(record) else [],
        "usage": (
            record.ending.usage if record.ending else ledger.spend.on_attempt(record.attempt.id)
        ).model_dump(),
        "orders": [
            order.model_dump(mode="json") for order in ledger.orders.about(record.attempt.id)
        ],
        "sandbox_runs": [row.model_dump(mode="json") for row in ledger.audit.of(record.attempt.id)],
    }


def dispatch(one: Dispatch) -> Document:
    fields = one.model_dump(mode="json", include={"id", "who", "via", "hint", "attempt", "refusal"})
    return fields | dict(one.error) | {ACTION: one.action}


def actions(
    ledger: Ledger, repository: str | None = None, limit: int | None = None, skip: int = 0
) -> Document:
    found = [
        {
            "repository": record.repository,
            **record.action.model_dump(mode="json"),
            **record.model_dump(mode="json", include={"status", "reason", "read_at"}),
            "probes": list(
                map(
                    probe,
                    ledger.probes.of_action(record.repository, record.action.id, READINGS_SHOWN),
                )
            ),
        }
        for record in ledger.actions.of(repository, limit, skip)
    ]
    return {"actions": found, "problems": ledger.actions.problems()}


def probe(one: Probe) -> Document:
    return one.model_dump(
        mode="json", include={"purpose", "attempt", "queued_at", "read_at", "reading"}
    )


def gate(report: GateReport, action: Action | None) -> Document:
    counts = report.model_dump(mode="json", include={"warnings", "cautions", "before", "after"})
    return {
        "level": report.level,
        "reason": report.reason,
        "checks": _checks(report),
        ACTION: action and action.id,
        "spec_validation_warnings": report.spec_warnings,
    } | counts


def _checks(report: GateReport) -> list[Document]:
    return [check.model_dump(mode="json") | {"passed": check.passed} for check in report.checks]
