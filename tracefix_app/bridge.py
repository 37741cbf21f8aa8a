"""Takes webhooks. It needs only the ledger, so it goes on accepting while Temporal is down."""

import asyncio
from collections.abc import Callable

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from tracefix.errors import InputError
from tracefix.ledger.inbox import Inbox
from tracefix.reception import Reception
from tracefix.sources import Delivery

BODY_BYTES = 5 * 1024 * 1024


def create_bridge(reception: Reception, inbox: Inbox, is_ready: Callable[[], bool]) -> FastAPI:
    app = FastAPI(title="tracefix", openapi_url=None)

    @app.get("/healthz")
    async def health() -> JSONResponse:
        return JSONResponse({"ready": is_ready()}, 200 if is_ready() else 503)

    @app.post("/webhooks/{name}")
    @app.post("/webhooks/{name}/{secret}")
    async def webhook(name: str, request: Request) -> JSONResponse:
        source = reception.sources.get(name)
        if source is None:
            raise HTTPException(404, "No source has this name; see [sources] in tracefix.toml.")
        delivery = Delivery(
            await _body(request), request.headers, request.path_params.get("secret")
        )
        if not source.is_authentic(delivery):
            raise HTTPException(401, "The secret is missing or wrong.")
        return await asyncio.to_thread(accept, name, delivery)

    def accept(name: str, delivery: Delivery) -> JSONResponse:
        try:
            entries = reception.entries(name, delivery)
        except InputError as error:
            unreadable = reception.unreadable(name, delivery, str(error))
            inbox.accept([unreadable])
            raise HTTPException(400, unreadable.problem) from None
        inbox.accept(entries)
        return JSONResponse({"accepted": len(entries)}, 202)

    return app


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES:
            raise HTTPException(413, f"The body is over the limit of {BODY_BYTES:,} bytes.")
    return bytes(body)
