"""What workflows are started with. Apart, or the workflow sandbox would rebuild them each run."""

from tracefix.models import Value
from tracefix.models.attempt import Attempt
from tracefix.models.error import Count, ErrorKey, Triage


class ErrorRun(Value):
    error: ErrorKey
    count: Count = Count()


class FixRequest(Value):
    attempt: Attempt
    triage: Triage | None = None
