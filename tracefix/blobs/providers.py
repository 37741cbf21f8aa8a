"""Picks the configured blob store."""

from tracefix import places
from tracefix.blobs import BlobStore
from tracefix.blobs.cached import CachedBlobs
from tracefix.blobs.folder import FolderBlobs
from tracefix.config.storage import StorageConfig


def open_blobs(config: StorageConfig) -> BlobStore:
    """Raises InputError for a bucket that cannot be read."""
    if config.bucket is None:
        return FolderBlobs(places.home() / "blobs")
    from tracefix.blobs.s3 import S3Blobs  # boto3 is slow to import

    return CachedBlobs(S3Blobs(config))
