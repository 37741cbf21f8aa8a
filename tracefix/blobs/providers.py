"""Picks the configured blob store."""

from tracefix import places
from tracefix.blobs import BlobStore
from tracefix.blobs.folder import FolderBlobs
from tracefix.config.storage import StorageConfig


def open_blobs(config: StorageConfig) -> BlobStore:
    return FolderBlobs(places.home() / "blobs")
