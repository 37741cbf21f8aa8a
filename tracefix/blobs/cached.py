"""Remembers the latest blobs of a distant store, since each turn reads all the turns before it."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator

from tracefix.blobs import BlobStore


class CachedBlobs:
    """Blobs never change. Only one that another process deletes is stale, for up to `seconds`."""

    def __init__(self, store: BlobStore, size: int = 64 * 2**20, seconds: float = 600) -> None:
        self._store, self._room, self._seconds = store, size, seconds
        self._largest = size // 8
        self._kept: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        with self._lock:
            self._trim()
            if key in self._kept:
                return self._kept[key][1]
        if (data := self._store.get(key)) is not None:
            self._keep(key, data)
        return data

    def create(self, key: str, data: bytes) -> bool:
        if is_stored := self._store.create(key, data):
            self._keep(key, data)
        return is_stored

    def keys(self, prefix: str) -> Iterator[str]:
        return self._store.keys(prefix)

    def delete(self, prefix: str) -> None:
        try:
            self._store.delete(prefix)
        finally:
            with self._lock:
                for key in [key for key in self._kept if key.startswith(prefix)]:
                    self._forget(key)

    def _keep(self, key: str, data: bytes) -> None:
        with self._lock:
            self._forget(key)
            if len(data) <= self._largest:
                self._kept[key] = time.monotonic() + self._seconds, data
                self._room -= len(key) + len(data)
                self._trim()

    def _trim(self) -> None:
        while self._kept:
            oldest, (expiry, _) = next(iter(self._kept.items()))
            if self._room >= 0 and time.monotonic() < expiry:
                return
            self._forget(oldest)

    def _forget(self, key: str) -> None:
        if key in self._kept:
            self._room += len(key) + len(self._kept.pop(key)[1])
