"""[weights]."""

from pydantic import Field

from apexflow.core.settings.agent import ModelChoice
from apexflow.core.values import Section


class WeightsSettings(Section):
    base: ModelChoice = None
    epochs: int = Field(3, ge=1)
    rank: int = Field(16, ge=1, le=1024)
    learning_rate: float | None = Field(None, gt=0, lt=1)
    """None is lower for a wider model."""
    max_tokens: int = Field(4096, ge=16)
    """A reply is left out if, with the chat before it, it is longer."""
