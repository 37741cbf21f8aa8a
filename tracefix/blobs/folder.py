"""Blobs as files. Workers on several machines need a store that they share."""

import os
import tempfile
from pathlib import Path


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
