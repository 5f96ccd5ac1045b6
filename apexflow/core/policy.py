"""The rule that moves the budget, and the search for a better one. These are stored, as records are."""

from pydantic import ConfigDict, Field

from apexflow.core.records import Gain, TickRange, Verdict
from apexflow.core.values import Value


class ReallocationPolicy(Value):
    """`floor` is in points for 100 calls. `grow` and `shrink` are shares of a slot's budget."""

    model_config = ConfigDict(allow_inf_nan=False)

    floor: float = Field(0.5, ge=0)
    grow: float = Field(0.5, ge=0)
    shrink: float = Field(0.5, ge=0, le=1)
    min_samples: int = Field(2, ge=1)


class PolicyRound(Value):
    """A search for a better rule to move the budget by."""

    verdict: Verdict
    reason: str
    incumbent: ReallocationPolicy
    candidate: ReallocationPolicy | None = None
    gain: Gain | None = None
    """An estimate of the further points in a tick, from a replay of the latest window."""
    windows: int = 0
    after_tick: int | None = None

    @property
    def policy(self) -> ReallocationPolicy:
        """The rule to go on with."""
        return self.candidate if self.candidate and self.verdict is Verdict.ADOPT else self.incumbent


class Recursion(Value):
    """How far a recursive run has come, so that one that was cut off goes on with the rule it had reached."""

    setting: str
    outer_rounds: int
    ticks: int
    first: int
    start: ReallocationPolicy
    rounds: tuple[PolicyRound, ...] = ()
    stopped: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped or len(self.rounds) >= self.outer_rounds

    @property
    def policy(self) -> ReallocationPolicy:
        return self.rounds[-1].policy if self.rounds else self.start

    @property
    def span(self) -> TickRange:
        """The ticks of the next round."""
        first = self.first + len(self.rounds) * self.ticks
        return TickRange(first=first, last=first + self.ticks - 1, outer=len(self.rounds) + 1)

    def is_like(self, other: "Recursion") -> bool:
        asked = {"setting", "outer_rounds", "ticks"}
        return self.model_dump(include=asked) == other.model_dump(include=asked)
