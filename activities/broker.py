"""Serves an attempt's tools to the outside agent that holds its token."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from activities.bench import bench_at
from activities.clients import Clients
from tracefix.config.agent import RemoteAgentConfig
from tracefix.listener import listen
from tracefix.models.attempt import Attempt

if TYPE_CHECKING:
    from tracefix.agents.session import Session

LONGEST_TOKEN = 300


def open_session(clients: Clients, attempt: Attempt, round: int) -> "Session":
    from tracefix.agents.session import Session  # the MCP SDK is slow to import

    dossier = clients.dossier(attempt)
    assignment = dossier.assignment(round).read()
    return Session(assignment, dossier, partial(bench_at, clients, assignment), clients.redactor)


@contextmanager
def brokering(clients: Clients) -> Iterator[None]:
    """Listens only if some repository has a remote agent."""
    config = clients.config
    if not any(isinstance(config.agent_of(name), RemoteAgentConfig) for name in config.repos):
        yield
        return
    from tracefix import mcp_server
    from tracefix.agents.session import attempt_named_by

    sessions = lru_cache(64)(partial(open_session, clients))

    def admit(token: str) -> "Session | None":
        record = clients.ledger.attempts.get(attempt_named_by(token[:LONGEST_TOKEN]))
        if record is None or record.ending:
            return None
        dossier = clients.dossier(record.attempt)
        grant = dossier.grant(token).get()
        if grant is None or dossier.handover(grant.round).get():
            return None
        return sessions(record.attempt, grant.round)

    listener = listen(config.broker.listen, "broker.listen")
    with mcp_server.in_background(mcp_server.http_app(admit), listener):
        yield
