"""Lenient comparisons on validation tasks. They steer the search; only the exam controls error.

The statistic is the sum of the paired differences over the root of their squares: a sign test for passes and
fails, and close to normal under no effect for graded scores.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from apexflow.core.records import Verdict
from apexflow.core.stats.pairs import Pair, too_many_missing

ADOPT_FROM = 0.84
"""One-sided p = 0.2."""
LOOK_FROM = 1.28
"""One-sided p = 0.1."""
HARM_FROM = 1.64
"""One-sided p = 0.05."""
SETTLED_FROM = 2.0
CLEARLY_BETTER = 2.6
WORTH_FINDING = 0.1
"""A candidate that is behind is given up once a gain of this size is `CLEARLY_BETTER` than what it shows."""
FEWEST = 20
FEWEST_IF_PLAIN = 10
SAME_AFTER = 60


@dataclass
class Tally:
    price: float = 0.0
    """What the candidate must gain on each task to break even. Negative for one that is cheaper."""
    pairs: list[Pair] = field(default_factory=list)
    differing: int = 0
    _sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    _squares: list[float] = field(default_factory=lambda: [0.0, 0.0])

    @classmethod
    def of(cls, pairs: Iterable[Pair], price: float) -> "Tally":
        tally = cls(price)
        for each in pairs:
            tally.add(each)
        return tally

    def add(self, pair: Pair) -> None:
        self.pairs.append(pair)
        self.differing += pair.best != 0 or pair.worst != 0
        for side, lead in enumerate((pair.worst - self.price, pair.best - self.price)):
            self._sums[side] += lead
            self._squares[side] += lead**2

    @property
    def worst(self) -> float:
        return self._z(0)

    @property
    def best(self) -> float:
        return self._z(1)

    def _z(self, side: int) -> float:
        return self._sums[side] / math.sqrt(self._squares[side]) if self._squares[side] else 0.0

    @property
    def is_plainly_better(self) -> bool:
        return len(self.pairs) >= FEWEST_IF_PLAIN and self.worst >= CLEARLY_BETTER

    @property
    def is_hopeless(self) -> bool:
        short_of = WORTH_FINDING * len(self.pairs) - self._sums[1]
        return self.best <= 0 and short_of >= CLEARLY_BETTER * math.sqrt(self._squares[1])

    def is_clear(self) -> bool:
        if not self.differing:
            return len(self.pairs) >= SAME_AFTER
        cheaper_but_unproven = self.price < 0 and len(self.pairs) < SAME_AFTER
        worse = self.is_hopeless and (self.price <= 0 or len(self.pairs) >= SAME_AFTER)
        return (self.is_plainly_better and not cheaper_but_unproven) or (len(self.pairs) >= FEWEST and worse)

    def verdict(self, bar: float = ADOPT_FROM) -> Verdict:
        if not self.pairs or too_many_missing(self.pairs):
            return Verdict.INCONCLUSIVE
        if self.worst >= bar and (self.differing >= 2 or self.price < 0):
            return Verdict.ADOPT
        return Verdict.REJECT if self.best <= 0 else Verdict.INCONCLUSIVE

    @property
    def shows_harm(self) -> bool:
        return self.best <= -HARM_FROM


def screen(pairs: Iterable[Pair], price: float = 0.0, patience: float = math.inf) -> Tally:
    """Draws pairs until the answer is clear, or there are no more, or `patience` of them show no lead."""
    tally = Tally(price)
    for pair in pairs:
        tally.add(pair)
        if tally.is_clear() or (len(tally.pairs) >= patience and tally.best <= 0):
            break
    return tally


def check_harm(pairs: Iterable[Pair], price: float = 0.0) -> Tally:
    """Like `screen`, but stops on a lead either way only once it would settle the question of harm."""
    tally = Tally(price)
    for pair in pairs:
        tally.add(pair)
        unharmed = tally.worst >= LOOK_FROM or not tally.differing
        settled = len(tally.pairs) >= FEWEST and (unharmed or tally.best <= -CLEARLY_BETTER)
        if settled or tally.is_plainly_better:
            break
    return tally


def weigh(pairs: Iterable[Pair], price: float = 0.0) -> Tally:
    """Like `screen`, but goes on while the candidate is behind, until it is clear whether it loses."""
    tally = Tally(price)
    for pair in pairs:
        tally.add(pair)
        if price < 0 < tally.best and len(tally.pairs) < SAME_AFTER:
            continue  # Under a margin, a few equal answers in a row would look like a plain lead.
        level = len(tally.pairs) >= SAME_AFTER and tally.is_hopeless and tally.best > -1
        settled = len(tally.pairs) >= FEWEST and (
            tally.worst >= SETTLED_FROM or tally.best <= -CLEARLY_BETTER
        )
        if level or settled or tally.is_plainly_better:
            break
    return tally


def contradicts(claims: Sequence[Pair], audits: Sequence[Pair]) -> bool:
    """Whether the audit shows harm, or no gain on the very tasks where the scorer clearly claims one."""
    audit, excess = Tally(), Tally()
    for claim, audited in zip(claims, audits, strict=True):
        audit.add(audited)
        excess.add(claim._replace(worst=claim.worst - audited.best, best=claim.best - audited.worst))
    return audit.shows_harm or (excess.worst >= HARM_FROM and audit.best < ADOPT_FROM)


def look_for_harm(pairs: Iterable[Pair], domains: Iterable[str]) -> Tally:
    """For a change that needs no gain: it stops only on a clear loss, or on a clear gain in every domain."""
    tally, own = Tally(), {name: Tally() for name in domains}
    for pair in pairs:
        tally.add(pair)
        for name, best in pair.best_by_domain:
            own[name].add(pair._replace(worst=best - (pair.best - pair.worst), best=best))
        is_worse = len(tally.pairs) >= FEWEST and tally.best <= -CLEARLY_BETTER
        if is_worse or all(each.is_plainly_better for each in own.values()):
            break
    return tally
