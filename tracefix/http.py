"""HTTP calls to outside services. Nothing retries here: that is Temporal's job."""

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any

import httpx

from tracefix.errors import TracefixError, TransientError


class Api:
    def __init__(self, name: str, base_url: str, headers: Mapping[str, str]) -> None:
        self.name = name
        self._client = httpx.Client(base_url=base_url, headers=headers, timeout=30)

    def close(self) -> None:
        self._client.close()

    def call(
        self, method: str, path: str, *, accept: Container[int] = (), **options: Any
    ) -> httpx.Response:
        """The response if it is a success or has a status in `accept`; else raises."""
        try:
            response = self._client.request(method, path, **options)
        except httpx.TransportError as error:
            raise TransientError(f"{self.name} could not be reached: {error!r}") from error
        if response.is_success:
            return response
        refusal = f"{self.name} answered {response.status_code} to {method} {path}"
        if self.is_transient(response):
            raise TransientError(refusal, self.retry_after(response))
        if response.status_code in accept:
            return response
        detail = " ".join(response.text.split())[:300]
        remedy = "its token" if response.status_code in (401, 403) else "its address and token"
        raise TracefixError(f"{refusal} ({detail}); check {remedy} in the configuration.")

    def is_transient(self, response: httpx.Response) -> bool:
        return response.status_code in (408, 429) or response.is_server_error

    def retry_after(self, response: httpx.Response) -> float | None:
        with suppress(KeyError, ValueError):
            return float(response.headers["retry-after"])
        return None
