"""What one profile costs beside another, and what that is worth in score."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from apexflow.core.profile import Profile, changed_slots
from apexflow.core.records import Saving
from apexflow.core.stats.pairs import Pair
from apexflow.core.stats.screen import SETTLED_FROM, Tally
from apexflow.evaluation.evaluator import Evaluator

DOUBLING_PRICE = 0.02
"""What a candidate must gain, in score, for each doubling of its tokens, or of its money on another model."""
HIGHEST_PRICE = 0.1
ENTRY_PRICE = 0.02
"""What a cheaper candidate may seem to lose, where no margin allows it more."""
CALL_TOKENS = 1000
"""Each call weighs this much besides its tokens, so that a rule is not dear for doubling a short prompt."""
CLEARLY_LESS = 0.9


class Costs(NamedTuple):
    """Of two profiles: for each task that both have run, or else one estimate."""

    unit: str
    runs: list[tuple[float, float]]
    calls: tuple[float, float] = (0, 0)
    is_estimate: bool = False

    def ratio(self, for_a_call: float = 0) -> float:
        before, after = (
            sum(side) + for_a_call * calls
            for side, calls in zip(zip(*self.runs, strict=True), self.calls, strict=True)
        )
        return after / before if before else math.inf if after else 1.0

    @property
    def fall_clearly(self) -> bool:
        """By a tenth, and by more than chance."""
        spread = math.sqrt(sum((before - after) ** 2 for before, after in self.runs))
        saved = sum(before - after for before, after in self.runs)
        return self.ratio() <= CLEARLY_LESS and (self.is_estimate or saved >= SETTLED_FROM * spread)


def costs(evaluator: Evaluator, before: Profile, after: Profile, *, strictly: bool = False) -> Costs | None:
    """Only money can compare two models, so with no price and no reported cost there is no telling.
    On one model it is tokens. `strictly` puts money that was reported before an estimate of them."""
    spends = {(each.profile, each.task.hash, each.seed): each.spent for each in evaluator.done}
    both = [
        (old, new)
        for (profile, task, seed), old in spends.items()
        if profile == before.id and (new := spends.get((after.id, task, seed)))
    ]
    amounts = ((old.whole_money, new.whole_money) for old, new in both)
    paid = [(old, new) for old, new in amounts if old is not None and new is not None]
    if before.setup.model != after.setup.model:
        return Costs("money", paid) if paid else None
    if counted := [(old, new) for old, new in both if old.tokens and new.tokens]:
        calls = sum(old.calls for old, _ in counted), sum(new.calls for _, new in counted)
        return Costs("tokens", [(old.tokens or 0, new.tokens or 0) for old, new in counted], calls)
    if strictly and any(old for old, _ in paid):
        return Costs("money", paid)
    calls = evaluator.agent.most_calls(before), evaluator.agent.most_calls(after)
    estimate = calls[0] * before.setup.most_tokens, calls[1] * after.setup.most_tokens
    return Costs("tokens", [estimate], calls, is_estimate=True)


def only_retires(before: Profile, after: Profile) -> bool:
    gone = [entry for key, entry in before.entries().items() if key not in after.entries()]
    return bool(gone) and not changed_slots(before.keeping(lambda each: each not in gone), after)


def saving(evaluator: Evaluator, before: Profile, after: Profile, margin: float) -> Saving | None:
    """None unless there is a margin, and `after` is cheap enough to be allowed it."""
    if not margin or not (found := costs(evaluator, before, after, strictly=True)):
        return None
    if found.fall_clearly or (only_retires(before, after) and found.ratio() < 1 / CLEARLY_LESS):
        return Saving(margin=margin, share=round(found.ratio(), 4), of=found.unit)
    return None


def may_lose(evaluator: Evaluator, before: Profile, after: Profile, margin: float) -> float:
    """As a price: the margin if `after` is allowed it, and else nothing."""
    return -margin / 100 if saving(evaluator, before, after, margin) else 0


def price(evaluator: Evaluator, parent: Profile, candidate: Profile, margin: float = 0) -> float:
    """What a candidate must gain to be worth it, in whole points. A cheaper one may lose a little."""
    if not (found := costs(evaluator, parent, candidate)):
        return 0
    if found.fall_clearly and saving(evaluator, parent, candidate, margin):
        return -margin / 100
    if only_retires(parent, candidate):
        return -min(ENTRY_PRICE, margin / 100 or 1)
    doublings = math.log2(max(found.ratio(CALL_TOKENS), 1e-9))
    worth = round(min(max(DOUBLING_PRICE * doublings, -ENTRY_PRICE), HIGHEST_PRICE), 2)
    # Otherwise two models would take turns: one released for its price, and the other for its score.
    return max(worth, margin / 100) if worth > 0 and found.unit == "money" else worth


def at_price(
    test: Callable[[Iterator[Pair], float], Tally], pairs: Iterator[Pair], measure: Callable[[], float]
) -> Tally:
    """A price rests on runs. It is measured after the first batch, to know when to stop, and at the end."""
    first = list(islice(pairs, 1))
    tally = test(chain(first, pairs), measure())
    return tally if (last := measure()) == tally.price else Tally.of(tally.pairs, last)
