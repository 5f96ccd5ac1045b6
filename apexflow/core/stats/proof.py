"""Production as the exam: is the candidate better than the live release on the traffic that they split?

A hash sends each key to the candidate with chance `share`. The bet is on (side - share) * (outcome - usual),
where `usual` comes from earlier keys alone. If the candidate changes nothing, then the side is independent of
the outcome, and that has mean 0 whatever the outcomes are: they may drift, and differ from user to user.
The bound needs each key to be bet on once, and no bet to be taken back, so a `Count` only grows.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from apexflow.core.records import Status
from apexflow.core.stats.betting import Bet
from apexflow.core.stats.exam import ROLLBACK_LEVEL

Visit = tuple[float, str, bool, float | None]
"""A run in production: its time, its key, whether the candidate served it, and its outcome."""
Outcomes = Mapping[str, tuple[bool, float]]
"""By key, in the order of counting: whether the candidate served it, and its outcome."""

MEMORY = 50
"""Keys, over which the usual outcome is averaged."""
PATIENCE = 0.25
"""Of a trial's keys. Before that, a real gain too often looks hopeless."""
LOPSIDED_FROM = 3
"""Standard errors."""


def keys_for(outcomes: int, share: float) -> int:
    """In all, so that the smaller side gets about this many."""
    return round(outcomes / min(share, 1 - share))


class Count:
    """A bet that the candidate is better or, with a `sign` of -1, that it is worse."""

    def __init__(self, level: float, keys: int, share: float, sign: int, earlier: Outcomes) -> None:
        self.bet, self.outcomes = Bet(level, keys), dict[str, tuple[bool, float]]()
        self._sides = [sign * (side - share) / max(share, 1 - share) for side in (0, 1)]
        self._usual = 0.5
        for key, (is_new, outcome) in earlier.items():
            self.add(key, is_new, outcome)

    def add(self, key: str, is_new: bool, outcome: float) -> None:
        self.outcomes[key] = is_new, outcome
        self.bet.add(self._sides[is_new] * (outcome - self._usual))
        self._usual += (outcome - self._usual) / min(len(self.outcomes) + 1, MEMORY)

    @property
    def is_over(self) -> bool:
        bet, counted = self.bet, len(self.outcomes)
        return bet.won or not bet.left or (counted >= PATIENCE * (counted + bet.left) and bet.hopeless)

    def side(self, new: bool) -> list[float]:
        return [outcome for is_new, outcome in self.outcomes.values() if is_new == new]

    def __str__(self) -> str:
        new, old = (
            f"{sum(side) / len(side):.2f} on {len(side):,} keys" if side else "no outcome"
            for side in map(self.side, (True, False))
        )
        return f"{new}, against {old}"


@dataclass(frozen=True)
class Finding:
    status: Status
    reason: str


class Contest:
    """The two bets of one trial. `better` and `worse` are what earlier reviews have counted."""

    def __init__(self, level: float, keys: int, share: float, better: Outcomes, worse: Outcomes) -> None:
        self.share = share
        self.better = Count(level, keys, share, 1, better)
        self.worse = Count(ROLLBACK_LEVEL, keys, share, -1, worse)

    def review(self, visits: Sequence[Visit], overdue: float) -> Finding | None:
        """`visits` are all of the trial's, in order of time. None while the trial goes on.

        A run that lacks its outcome holds up the proof, unless it is from before `overdue`: otherwise
        a candidate could win because its failures are reported later. The bet on harm waits for nothing.
        """
        if self._is_worse(visits):
            return Finding(Status.DEMOTED, f"it did worse ({self.worse})")
        count, served = self.better, dict[str, bool]()
        for time, key, is_new, outcome in visits:
            if key in count.outcomes:
                continue
            if outcome is None:
                if time > overdue:
                    break
                served[key] = is_new
                continue
            count.add(key, is_new, outcome)
            if count.is_over:
                break
        return self._finding(served)

    def _is_worse(self, visits: Iterable[Visit]) -> bool:
        count = self.worse
        for _, key, is_new, outcome in visits:
            if count.bet.won or not count.bet.left:
                break
            if outcome is not None and key not in count.outcomes:
                count.add(key, is_new, outcome)
        return count.bet.won

    def _finding(self, passed_over: Mapping[str, bool]) -> Finding | None:
        count = self.better
        if count.bet.won:
            silent = [is_new for key, is_new in passed_over.items() if key not in count.outcomes]
            if flaw := self._flaw(silent):
                return Finding(Status.FLAGGED, f"the two sides cannot be compared: {flaw}")
            return Finding(Status.PASSED, f"it did better ({count})")
        if count.is_over:
            return Finding(Status.FLAGGED, f"no gain could be proved ({count})")
        return None

    def _flaw(self, silent: Sequence[bool]) -> str | None:
        """Signs that chance alone did not decide which keys have an outcome on which side."""
        scored = [is_new for is_new, _ in self.better.outcomes.values()]
        keys, new = len(scored) + len(silent), sum(scored) + sum(silent)
        if abs(new - self.share * keys) > LOPSIDED_FROM * math.sqrt(keys * self.share * (1 - self.share)):
            return (
                f"it had {new / keys:.0%} of the keys, and not {self.share:.0%}. "
                "Serve the trial everywhere, and record the runs of both releases alike"
            )
        if not 0 < new < keys:
            return "only one of them has outcomes"
        rates = (sum(scored) / new, scored.count(False) / (keys - new))
        both = len(scored) / keys
        error = math.sqrt(both * (1 - both) * (1 / new + 1 / (keys - new)))
        if abs(rates[0] - rates[1]) > LOPSIDED_FROM * error:
            return (
                f"{rates[0]:.0%} of its keys have an outcome, and {rates[1]:.0%} of the other's. "
                "Record an outcome for more of the runs, or raise `wait_hours`"
            )
        return None
