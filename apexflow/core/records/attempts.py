"""An attempt to improve one slot, and what becomes of a change that it adopts."""

from typing import Annotated

from pydantic import Field

from apexflow.core.records.verdicts import Gain, HasStatus, Numbers, Status, StoredStatus, Verdict
from apexflow.core.spend import Spend
from apexflow.core.values import Value, added_later


class Provenance(Value):
    """Hashes taken when a candidate was measured, for the chain check."""

    evaluations: dict[str, str] = Field(default_factory=dict)
    traces: str | None = None


class Attempt(Value):
    tick: int
    slot: str
    domain: str
    verdict: Verdict
    reason: str
    cost: int = 0
    """The calls that count against its budget. Runs that it shares with other attempts count for each."""
    spent: Spend | None = added_later(default=None)
    """Its part of the tick's `spent`."""
    gain: Gain | None = None
    parent: str | None = None
    candidate: str | None = None
    changes: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    """Ids of what the candidate added, by which it is known if it is proposed again."""
    tried: tuple[str, ...] = ()
    """The text of every entry that was raced."""
    provenance: Provenance = Field(default_factory=Provenance)
    nothing_failed: bool = False
    search: str | None = None
    """The recorded race, which search slots replay."""
    numbers: Numbers | None = None
    """The candidate, for a slot of numbers."""
    estimate: bool = False
    """Whether the gain comes from replays of the record."""
    stamp: Status | None = Field(None, exclude=True)
    """Its latest status when it was read. It is not stored here, since later ticks change it."""

    @property
    def calls(self) -> int:
        """Its part of the tick's `cost`."""
        return self.spent.calls if self.spent else self.cost

    @property
    def key(self) -> str:
        return f"{self.slot}/{self.domain}"

    @property
    def id(self) -> str:
        return f"{self.tick}/{self.key}"


class StatusChange(HasStatus):
    attempt: str
    slot: str
    status: StoredStatus
    reason: str
    marks: tuple[str, ...] = ()


class Adoption(HasStatus):
    """An adopted change that is not live. The working profile is the live one with these applied."""

    attempt: str
    slot: str
    parent: str
    candidate: str
    marks: tuple[str, ...] = ()
    provenance: Provenance = Field(default_factory=Provenance)

    def given(self, status: Status, reason: str) -> StatusChange:
        return StatusChange(
            attempt=self.attempt, slot=self.slot, status=status, reason=reason, marks=self.marks
        )


Adoptions = Annotated[tuple[Adoption, ...], Field(alias="held")]


class Tuning(HasStatus):
    """An adopted value of a slot of numbers. It is no part of any profile or release."""

    attempt: str
    tick: int
    slot: str
    numbers: Numbers


class Tuned(Value):
    values: tuple[Tuning, ...] = ()
    """The last that passed, and those adopted since that were not demoted. Oldest first."""
    looks: int = 0
    """At the slot's exam, since its last pass."""
