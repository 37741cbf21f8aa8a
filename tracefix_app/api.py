"""The routes under /v1."""

import hmac
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from tracefix.budget import Statement
from tracefix.desk import OutOfTurn
from tracefix.errors import InputError
from tracefix.ledger.attempts import AttemptRecord
from tracefix.models.action import ExpectedOutcome
from tracefix.models.error import ErrorKey
from tracefix.models.order import Command, Order, Via
from tracefix_app import views
from tracefix_app.office import Office

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=20_000)

    who: str
    why: str = ""


class Decision(Request):
    diff: str
    """The digest of the diff that was read: the attempt's `awaiting.diff`."""


class DispatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=20_000)

    who: str
    repository: str
    fingerprint: str
    hint: str = ""
    action: str | None = Field(None, alias=views.ACTION)


def schema_routes() -> APIRouter:
    """Editors fetch these, and have no token."""
    router = APIRouter(prefix="/v1/schemas")

    @router.get("/expected-outcome.json")
    def expected_outcome() -> views.Document:
        dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        return dialect | ExpectedOutcome.model_json_schema()

    return router


def api_routes(office: Office) -> APIRouter:
    def authenticate(bearer: Bearer) -> None:
        if (token := office.config.server.token) is None:
            raise HTTPException(401, "The API is off; set `token` under [server].")
        given = bearer.credentials if bearer else ""
        if not hmac.compare_digest(given.encode(), token.get_secret_value().encode()):
            raise HTTPException(401, "The Bearer token is missing or wrong.")

    def found(attempt_id: str) -> AttemptRecord:
        if record := office.ledger.attempts.get(attempt_id):
            return record
        raise HTTPException(404, "There is no such attempt.")

    def take(command: Command, request: Request, attempt_id: str | None = None) -> Order:
        attempt = attempt_id and found(attempt_id).attempt.id
        try:
            return office.desk.take(
                Order(command=command, via=Via.API, attempt=attempt, **dict(request))
            )
        except InputError as error:
            raise HTTPException(409 if isinstance(error, OutOfTurn) else 422, str(error)) from None

    router = APIRouter(prefix="/v1", dependencies=[Depends(authenticate)])

    @router.get("/budget")
    def budget() -> Statement:
        return office.budget()

    @router.post("/pause", status_code=202)
    def pause(request: Request) -> Order:
        return take(Command.PAUSE, request)

    @router.post("/resume", status_code=202)
    def resume(request: Request) -> Order:
        return take(Command.RESUME, request)

    @router.post("/dispatches", status_code=202)
    def dispatch(request: DispatchRequest) -> views.Document:
        error = ErrorKey(repository=request.repository, fingerprint=request.fingerprint)
        if not office.ledger.errors.find(error):
            raise HTTPException(404, "There is no such error.")
        try:
            return views.dispatch(
                office.desk.dispatch(error, request.who, Via.API, request.hint, request.action)
            )
        except InputError as fault:
            raise HTTPException(409 if isinstance(fault, OutOfTurn) else 422, str(fault)) from None

    @router.get("/dispatches/{dispatch_id}")
    def dispatched(dispatch_id: str) -> views.Document:
        if one := office.ledger.dispatches.get(dispatch_id):
            return views.dispatch(one)
        raise HTTPException(404, "There is no such dispatch.")

    @router.get("/actions")
    def actions() -> views.Document:
        return views.actions(office.ledger)

    @router.get("/attempts/{attempt_id}")
    def attempt(attempt_id: str) -> views.Document:
        return views.attempt_in_full(found(attempt_id), office.ledger, office.blobs)

    @router.post("/attempts/{attempt_id}/approve", status_code=202)
    def approve(attempt_id: str, decision: Decision) -> Order:
        return take(Command.APPROVE, decision, attempt_id)

    @router.post("/attempts/{attempt_id}/reject", status_code=202)
    def reject(attempt_id: str, decision: Decision) -> Order:
        return take(Command.REJECT, decision, attempt_id)

    @router.post("/attempts/{attempt_id}/cancel", status_code=202)
    def cancel(attempt_id: str, request: Request) -> Order:
        return take(Command.CANCEL, request, attempt_id)

    return router
