"""Production as the last ring: is a new release doing worse than its predecessor over the same period?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from apexflow.core.stats.betting import Bet
from apexflow.core.stats.pairs import Pair, pair

ROLLBACK_LEVEL = 0.04
"""The most that the chance of rolling back a release that is no worse can be."""


@dataclass(frozen=True)
class TrialResult:
    worse: bool
    pairs: list[Pair]


def judge(outcomes: Iterable[tuple[bool, float]], horizon: int) -> TrialResult:
    """`outcomes` are in order of time, each with whether the new release served it."""
    bet, seen = Bet(ROLLBACK_LEVEL, horizon), list[Pair]()
    for each in _neighbours(outcomes):
        seen.append(each)
        bet.add(-each.best)
        if bet.won or len(seen) == horizon:
            break
    return TrialResult(bet.won, seen)


def _neighbours(outcomes: Iterable[tuple[bool, float]]) -> Iterator[Pair]:
    """Pairs each run with the other release's latest unpaired one, so that a bad day counts against both."""
    old: list[float] = []
    new: list[float] = []
    for is_new, outcome in outcomes:
        (new if is_new else old).append(outcome)
        if old and new:
            yield pair([old.pop()], [new.pop()])
