"""[storage]."""

from pydantic import Field

from apexflow.core.values import Section


class StorageSettings(Section):
    cache_mb: float = Field(100, ge=0)
