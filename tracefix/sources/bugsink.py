"""Bugsink: its alert names an issue, and its API has the event."""

from uuid import UUID

from tracefix.config.sources import BugsinkSource
from tracefix.errors import InputError, TracefixError, TransientError
from tracefix.http import Api
from tracefix.intake.document import Node, decode, parse_json
from tracefix.intake.reading import read_event
from tracefix.models.event import ErrorEvent, TrackerIssue
from tracefix.sources import Delivery
from tracefix.sources.proof import has_url_secret
from tracefix.sources.routing import routed


class Bugsink:
    def __init__(self, name: str, config: BugsinkSource) -> None:
        self._name = name
        self._config = config
        headers = {"Authorization": f"Bearer {config.token.get_secret_value()}"}
        self._api = Api("Bugsink", f"{config.url}/api/canonical/0/", headers)

    def is_authentic(self, delivery: Delivery) -> bool:
        return has_url_secret(delivery, self._config.secret)

    def read(self, delivery: Delivery) -> list[ErrorEvent | TrackerIssue]:
        alert = parse_json(decode(delivery.body))
        if alert["alert_reason"].text() == "TEST":
            return []
        issue = _uuid(alert["id"])
        if issue is None:
            raise InputError(
                "The delivery names no Bugsink issue; make the alert's kind `custom` in Bugsink."
            )
        # The body has a link too, but whoever forged it would choose where it leads.
        url = f"{self._config.url}/issues/issue/{issue}/event/last/"
        return [TrackerIssue(source=self._name, id=issue, url=url)]

    def fetch(self, issue: TrackerIssue) -> ErrorEvent:
        newest_first = self._get("events/", issue=issue.id)["results"].items()
        row = _uuid(newest_first[0]["id"]) if newest_first else None
        detail = self._get(f"events/{row}/") if row else Node()
        if not detail:
            raise TransientError(
                f"Bugsink has no event for issue {issue.id} yet; "
                f"if none comes, check the url and token of the source {self._name}."
            )
        event = routed(read_event(detail["data"]), self._config)
        return event.model_copy(update={"issue": issue, "event_id": event.event_id or row})

    def close(self) -> None:
        self._api.close()

    def _get(self, path: str, **query: str) -> Node:
        response = self._api.call("GET", path, params=query, accept=[404])
        try:
            return parse_json(decode(response.content)) if response.is_success else Node()
        except InputError as error:
            raise TracefixError(
                f"Bugsink's answer to GET {path} is too large or not JSON; "
                f"check the url of the source {self._name}."
            ) from error


def _uuid(field: Node) -> str | None:
    try:
        return str(UUID(field.text() or ""))
    except ValueError:
        return None
