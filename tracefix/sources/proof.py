"""How a sender proves its origin."""

import hmac

from pydantic import SecretStr

from tracefix.sources import Delivery


def has_bearer_secret(delivery: Delivery, secret: SecretStr) -> bool:
    scheme, _, token = delivery.headers.get("authorization", "").strip().partition(" ")
    return scheme.lower() == "bearer" and _matches(token.strip(), secret)


def has_url_secret(delivery: Delivery, secret: SecretStr) -> bool:
    return _matches(delivery.url_secret or "", secret)


def _matches(given: str, secret: SecretStr) -> bool:
    expected = secret.get_secret_value().encode()
    return given.isascii() and hmac.compare_digest(given.encode(), expected)
