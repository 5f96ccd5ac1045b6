"""Releases, and the moves that put them live."""

from datetime import datetime
from enum import StrEnum

from apexflow.core.records.attempts import Adoptions
from apexflow.core.records.checks import Check, Checks, Saving
from apexflow.core.records.verdicts import Gain, Record, Status
from apexflow.core.values import Value, added_later


class Origin(StrEnum):
    BASELINE = "baseline"
    CYCLE = "cycle"  # Staged with no proof: by a cycle, or by the tick that the release names.
    TICK = "tick"


class Release(Record):
    number: int
    profile: str
    origin: Origin
    agent: str
    model: str | None = added_later(default=None)
    """The first of `models` when it was made. Its profile may have chosen another."""
    base: int | None = None
    """The release that was live when this one was made."""
    tick: int | None = None
    adoptions: Adoptions = ()
    checks: Checks = ()
    cycle: str | None = None
    """A hash of all that the cycle read."""
    notes: tuple[str, ...] = ()

    @property
    def is_staged(self) -> bool:
        """It was made with no proof, by a cycle or by a tick."""
        return self.origin is Origin.CYCLE

    @property
    def is_staged_by_tick(self) -> bool:
        """It holds what ticks adopted and their tasks could not prove."""
        return self.is_staged and self.tick is not None

    @property
    def gain(self) -> Gain | None:
        return next((check.gain for check in self._passed_exam), None)

    @property
    def saving(self) -> Saving | None:
        """Set if the exam proved it cheaper and within the margin, and not better."""
        return next((check.saving for check in self._passed_exam), None)

    @property
    def margin(self) -> float:
        return saving.margin if (saving := self.saving) else 0

    @property
    def _passed_exam(self) -> list[Check]:
        return [check for check in self.checks if (check.name, check.status) == ("exam", Status.PASSED)]


class Cause(StrEnum):
    BASELINE = "baseline"
    PASSED = "passed"
    APPROVED = "approved"
    PROMOTED = "promoted"
    ROLLBACK = "rollback"


class Trial(Value):
    """The live release takes only `share` of the traffic, and the release named here the rest."""

    share: float
    release: int
    profile: str


class Move(Value):
    """A move of the live pointer."""

    release: int
    profile: str
    cause: Cause
    time: datetime
    reason: str = ""
    trial: Trial | None = None
    rolled_back: tuple[int, ...] = ()
