"""The words that all records share: a measured gain, a verdict on it, and a later status."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from apexflow.core.values import Value

Numbers = dict[str, float]


class Record(Value):
    """An alias is the key under which a field was first stored, and is written to JSON."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Gain(Value):
    """A paired difference in points, with its 95% interval and the two mean scores."""

    points: float
    low: float
    high: float
    tasks: int
    before: float
    after: float

    def __str__(self) -> str:
        return self.on("tasks")

    def on(self, units: str) -> str:
        return f"{self.points:+.0f} points ({self.low:+.0f} to {self.high:+.0f}) on {self.tasks} {units}"

    def in_words(self, estimate: bool = False) -> str:
        """For a slot of numbers, whose gains are often under a point."""
        points = f"{self.points:+.2f} points ({self.low:+.2f} to {self.high:+.2f})"
        return (
            f"an estimated {points} on {self.tasks} replays"
            if estimate
            else f"{points} on {self.tasks} trials"
        )


class Verdict(StrEnum):
    ADOPT = "adopt"
    REJECT = "reject"
    INCONCLUSIVE = "inconclusive"


class Status(StrEnum):
    UNEXAMINED = "unexamined"
    PASSED = "passed"
    FLAGGED = "flagged"
    DEMOTED = "demoted"


StoredStatus = Annotated[Status, Field(alias="stamp")]


class HasStatus(Record):
    status: StoredStatus = Status.UNEXAMINED

    @property
    def stamp(self) -> Status:
        """The name by which callers know it."""
        return self.status
