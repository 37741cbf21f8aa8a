"""Errors and attempts as the documents that `--json` prints. Their fields are public."""

from typing import Any

from tracefix.blobs import BlobStore
from tracefix.dossier import Dossier
from tracefix.intake.fingerprint import fingerprint
from tracefix.ledger import Ledger
from tracefix.ledger.attempts import AttemptRecord
from tracefix.ledger.errors import ErrorRecord
from tracefix.ledger.retention import EXPIRY_NOTE, has_expired
from tracefix.models.attempt import NEXT_STEPS
from tracefix.models.event import ErrorEvent
from tracefix.models.gate import GateReport

Document = dict[str, Any]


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
    return attempt(record) | {
        "description": description and description.text,
        "diff": diff and diff.text,
        "checks": _checks(report) if report else [],
        "warnings": report.warnings if report else [],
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


def gate(report: GateReport) -> Document:
    counts = report.model_dump(mode="json", include={"warnings", "cautions", "before", "after"})
    return {"level": report.level, "reason": report.reason, "checks": _checks(report)} | counts


def _checks(report: GateReport) -> list[Document]:
    return [check.model_dump(mode="json") | {"passed": check.passed} for check in report.checks]
