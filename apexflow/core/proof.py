"""A trial in which production is the exam, as the journal holds it."""

from datetime import UTC, datetime

from apexflow.core.records import Status
from apexflow.core.values import Value

SINCE_FORMAT = 3


class Proof(Value):
    """It is committed before the candidate has any traffic, and again when it ends. The live release
    stays live meanwhile, so nothing is built on the candidate."""

    release: int
    profile: str
    against: int
    moves: int
    """Any later move of the live pointer ends it."""
    began: datetime
    share: float
    keys: int
    """The most that are counted, on both sides together."""
    level: float
    """Its part of the error budget, which is spent however it ends."""
    status: Status | None = None
    reason: str = ""
    ended: datetime | None = None

    def ending(self, status: Status, reason: str) -> "Proof":
        return self.model_copy(update={"status": status, "reason": reason, "ended": datetime.now(UTC)})
