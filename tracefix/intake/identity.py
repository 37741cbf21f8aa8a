"""Ids for events whose senders give none."""

import hashlib
import json


def digest(*parts: object) -> str:
    """The same for the same JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
