"""`max_cost`: no call begins once a run has spent it, so only those in flight can go beyond."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from apexflow.core.errors import ApexflowError, LimitReached
from apexflow.core.progress import say
from apexflow.core.settings import Settings
from apexflow.core.spend import Spend, money_text

BLIND_CALLS = 10
"""With no price set, a run goes on for this many calls in the hope that one reports its cost."""
HOW_TO_PRICE = (
    "Set `price` under [model] and under [agent], with zeros for what is free. "
    "An agent of your own has to return `usage` for that, or else `cost`. "
    'A judge on another model needs `judge_model = { name = "...", price = ... }`.'
)


class CostUnknown(ApexflowError, OSError):
    """As an OSError, it is no missing result and no check's crash."""


class CostLimit:
    def __init__(self, most: float, has_prices: bool) -> None:
        self.most, self.has_prices, self.spent = most, has_prices, Spend()
        self._lock, self._told = threading.Lock(), False

    def add(self, spend: Spend) -> None:
        with self._lock:
            self.spent += spend

    def check(self) -> None:
        money = self.spent.money
        if money is None and self.spent.calls >= BLIND_CALLS and not self.has_prices:
            raise CostUnknown(
                f"`max_cost` cannot be kept: no price is set, and no call reports its cost. {HOW_TO_PRICE}"
            )
        if self.spent.unpriced >= BLIND_CALLS:
            self.tell_gaps()
        if money and money >= self.most:
            raise LimitReached.of(f"`max_cost`, with {money_text(money)} spent")

    def tell_gaps(self) -> None:
        if self.spent.unpriced and not self._told:
            self._told = True
            say(f"Warning: `max_cost` does not count this run's calls of unknown cost. {HOW_TO_PRICE}")


_limit: ContextVar[CostLimit | None] = ContextVar("limit", default=None)


def cost_limit() -> CostLimit | None:
    return _limit.get()


@contextmanager
def within_max_cost(settings: Settings) -> Iterator[None]:
    """Binds every meter that is made inside. A command opens its run twice, and has one limit for both,
    which the inner opening sets while it lasts."""
    if held := _limit.get():
        outer, held.most = held.most, settings.loop.max_cost or math.inf
        try:
            yield
        finally:
            held.most = outer
        return
    if settings.loop.max_cost is None:
        yield
        return
    _limit.set(
        limit := CostLimit(
            settings.loop.max_cost, any((settings.model.price, *settings.agent_prices.values()))
        )
    )
    try:
        yield
        limit.tell_gaps()
    finally:
        _limit.set(None)
