"""Values that are stored in the ledger, in blobs or in workflow histories.

Stored values outlive releases, so a model grows only by fields that have a default.
"""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)
