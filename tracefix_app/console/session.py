"""Who is signed in. A signed cookie holds it, so any bridge can serve any page."""

import hmac
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import jwt
from fastapi import HTTPException, Request, Response
from pydantic import SecretStr

COOKIE = "tracefix_session"
LIFETIME = timedelta(days=7)


class Session(NamedTuple):
    who: str
    proof: str
    """Every form carries it. A page on another port of this host is same-site, but lacks it."""


def begin(request: Request, response: Response, token: SecretStr, who: str) -> None:
    claims = {"sub": who, "jti": secrets.token_urlsafe(), "exp": datetime.now(UTC) + LIFETIME}
    is_tls = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    seconds = int(LIFETIME.total_seconds())
    response.set_cookie(
        COOKIE, jwt.encode(claims, _key(token)), seconds, secure=is_tls, httponly=True
    )


def find(request: Request, token: SecretStr | None) -> Session | None:
    if token:
        with suppress(jwt.InvalidTokenError):
            claims = jwt.decode(request.cookies.get(COOKIE, ""), _key(token), ["HS256"])
            return Session(claims["sub"], claims["jti"])
    return None


async def check_form(request: Request, session: Session) -> None:
    given = (await request.form()).get("proof")
    if not (
        isinstance(given, str)
        and hmac.compare_digest(given.encode(errors="replace"), session.proof.encode())
    ):
        raise HTTPException(
            403, "This form is not from your session; reload its page, and try again."
        )


def _key(token: SecretStr) -> bytes:
    """So a new token ends every session."""
    return hmac.digest(token.get_secret_value().encode(), b"console", "sha256")
