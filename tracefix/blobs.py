"""Immutable bulk, kept out of workflow histories."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel

from tracefix.errors import TracefixError

V = TypeVar("V", bound=BaseModel)


class BlobStore(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def create(self, key: str, data: bytes) -> bool:
        """Store the data whole, unless the key is taken. True if it was stored."""


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self._root = root

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def create(self, key: str, data: bytes) -> bool:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)  # unlike a rename, never replaces
            except FileExistsError:
                return False
        return True


@dataclass(frozen=True)
class Slot(Generic[V]):
    """The place of one value. The first write wins, so every retry sees the same thing."""

    blobs: BlobStore
    key: str
    kind: type[V]

    def get(self) -> V | None:
        data = self.blobs.get(self.key)
        return None if data is None else self.kind.model_validate_json(data)

    def read(self) -> V:
        value = self.get()
        if value is None:
            raise TracefixError(f"The blob {self.key} is missing; all workers need the same store.")
        return value

    def once(self, make: Callable[[], V]) -> V:
        """The stored value, made and stored first if there is none."""
        if (value := self.get()) is not None:
            return value
        value = make()
        stored = self.blobs.create(self.key, value.model_dump_json().encode())
        return value if stored else self.read()
