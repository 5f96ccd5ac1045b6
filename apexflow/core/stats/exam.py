"""The decisions of the exam, with its error budget, and of a trial in production."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from apexflow.core.records import Status
from apexflow.core.stats.betting import Bet
from apexflow.core.stats.pairs import Pair, eased, pair, too_many_missing
from apexflow.core.stats.power import detectable

ERROR_BUDGET = 0.05
DEMOTE_LEVEL = 0.1
FEWEST_OF_A_DOMAIN = 20
USEFUL_POINTS = 20


def look_level(k: int, spent: float | None = None) -> float:
    """For an exam's k-th look: a share of what all the looks since the last pass have left of the budget.

    Few runs take more than a few looks, so the first four have over half of it: 0.15 / ((k + 2)(k + 3)) each.
    `spent` is by default that of k - 1 looks at this one exam.
    """
    left = ERROR_BUDGET * 3 / (k + 2) if spent is None else ERROR_BUDGET - spent
    return max(left, 1e-9) / (k + 3)


def by_luck(level: float) -> str:
    return f"with at most a {100 * level:.3g}% chance of passing by luck"


def is_exhausted(tasks: int, level: float) -> bool:
    """A small exam never detects a small gain, so it is spent only once it needs a far larger one."""
    return detectable(tasks, level) > max(USEFUL_POINTS, 1.2 * detectable(tasks, look_level(1)))


@dataclass(frozen=True)
class ExamResult:
    status: Status | None
    """None if the pairs ran out before the exam's tasks did."""
    reason: str
    pairs: list[Pair]


def run_exam(
    pairs: Iterable[Pair], sizes: Mapping[str, int], level: float, hint: Sequence[float] = (), size: int = 0
) -> ExamResult:
    """Draws pairs until the look is decided. `sizes` are the exam's units in each domain, and `size` is
    their number in all, if some are in several."""
    size = size or sum(sizes.values())
    better, worse = Bet(level, size, hint), Bet(DEMOTE_LEVEL, size)
    harms = {name: Bet(DEMOTE_LEVEL / len(sizes), count) for name, count in sizes.items() if len(sizes) > 1}
    seen: list[Pair] = []
    counts: Counter[str] = Counter()
    for each in pairs:
        seen.append(each)
        better.add(each.worst)
        worse.add(-each.best)
        for domain, best in each.best_by_domain:
            counts[domain] += 1
            if harm := harms.get(domain):
                harm.add(-best)
                if harm.won:
                    return ExamResult(Status.DEMOTED, f"worse than the live release in {domain!r}", seen)
        if worse.won:
            return ExamResult(Status.DEMOTED, "worse than the live release", seen)
        covered = all(counts[name] >= min(FEWEST_OF_A_DOMAIN, count) for name, count in sizes.items())
        in_doubt = any(bet.total > 0 and bet.left and not bet.hopeless for bet in harms.values())
        if better.won and covered and not in_doubt and not too_many_missing(seen):
            return ExamResult(Status.PASSED, "better than the live release", seen)
        if better.hopeless and (worse.hopeless or worse.total <= 0) and not in_doubt:
            return ExamResult(
                Status.FLAGGED, "it stopped early, since the remaining tasks could not prove a gain", seen
            )
    if len(seen) < size:
        return ExamResult(None, "the exam ran out of calls, and the next tick finishes it", seen)
    return ExamResult(Status.FLAGGED, "no gain was proved", seen)


ROLLBACK_LEVEL = 0.04
"""The most that the chance of rolling back a release that is no worse can be."""


@dataclass(frozen=True)
class TrialResult:
    worse: bool
    pairs: list[Pair]


def judge(outcomes: Iterable[tuple[bool, float]], horizon: int, margin: float = 0) -> TrialResult:
    """`outcomes` are in order of time, each with whether the new release served it."""
    bet, seen = Bet(ROLLBACK_LEVEL, horizon), list[Pair]()
    for each in eased(_neighbours(outcomes), margin):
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
