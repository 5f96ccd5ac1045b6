"""What the exam and the other checks found."""

from typing import Annotated

from pydantic import Field

from apexflow.core.records.verdicts import Gain, Record, Status
from apexflow.core.values import Value, added_later

NO_LOOK = "no look"
"""Begins the exam's reason when none of its tasks was run. Its gain is then from validation."""
MUST_PASS = "must-pass"
"""Is in the reason of every check that ran the must-pass tasks. Stored checks tell it in no other way."""


class Saving(Value):
    """Why a profile has only to be proved no worse than `margin`, in points."""

    margin: float
    share: float
    """What it takes for a request, as a share of what the live release takes."""
    of: str
    """Money or tokens."""
    rivals: tuple[int, ...] = ()
    """The live release, and then each earlier one that may be better."""

    def __str__(self) -> str:
        return f"takes {self.share:.0%} of the {self.of}"


class Check(Value):
    name: str
    status: str
    """One of `Status`'s words, or whatever a caller supplied."""
    reason: str
    cost: int = 0
    gain: Gain | None = None
    saving: Saving | None = added_later(default=None)

    @property
    def is_exam_not_taken(self) -> bool:
        return self.reason.startswith(NO_LOOK)


Checks = Annotated[tuple[Check, ...], Field(alias="rings")]


class Look(Record):
    """A use of the exam. It is committed before any task is run, and again with what was seen."""

    tick: int
    k: int
    level: float
    seed: int
    moves: int
    live: str
    candidate: str
    attempts: Annotated[tuple[str, ...], Field(alias="held")]
    agent: str
    exam: str
    scoring: str = ""
    """A hash of the scorers, the exam's answers and the agent's sampling."""
    hint: tuple[float, ...]
    """Differences on validation, which size the first stakes."""
    seen: str | None = None
    status: Status | None = None
    """None while the look is open."""
    saving: Saving | None = added_later(default=None)
