"""A sequential test by betting (Waudby-Smith and Ramdas, "Estimating means of bounded random variables").

Before each difference in [-1, 1] is seen, a share of the wealth is staked on its being positive. If the mean
is not above 0, wealth is a supermartingale, so by Ville's inequality it ever reaches 1 / level with chance at
most `level`: whenever the test stops, and however the stakes were chosen from what came before.
"""

import math
from collections.abc import Sequence

LARGEST_STAKE = 0.95
CAUTION = 1.5
"""Standard errors."""
HINT_WEIGHT = 20
"""Validation results count as this many tasks, at most: they were what got the candidate chosen."""
COIN_VARIANCE = 0.5


class Bet:
    def __init__(self, level: float, horizon: int, hint: Sequence[float] = ()) -> None:
        self.needed = math.log(1 / level)
        """The log of the factor by which wealth has yet to grow."""
        self.left = horizon
        self.won = False
        self.total = 0.0
        self._horizon = horizon
        weight = min(1.0, HINT_WEIGHT / len(hint)) if hint else 0.0
        self._count = 1 + weight * len(hint)
        self._sum = weight * sum(hint)
        self._squares = COIN_VARIANCE + weight * sum(lead**2 for lead in hint)

    def add(self, lead: float) -> None:
        if not self.won:
            self.needed -= math.log1p(self._stake() * lead)
            self.won = self.needed <= 0
        self.left -= 1
        self.total += lead
        self._count += 1
        self._sum += lead
        self._squares += lead**2

    def _stake(self) -> float:
        """What reaches the goal by the last task, which wastes little of the level: Voráček and Orabona,
        "STaR-Bets". Where the lead is plain, Kelly's stake for its cautious estimate gets there sooner."""
        kelly = (self._sum - CAUTION * math.sqrt(self._squares - self._sum**2 / self._count)) / self._squares
        in_time = math.sqrt(2 * self.needed * self._count / (max(self.left, 1) * self._squares))
        return min(max(kelly, in_time), LARGEST_STAKE)

    @property
    def hopeless(self) -> bool:
        """Even a mean two standard errors above the one seen would not win on the tasks that are left."""
        spread = math.sqrt(self._squares / self._count)
        seen = self._horizon - self.left + 1
        hoped = self.total / seen + 2 * spread / math.sqrt(seen)
        reach = hoped / spread * math.sqrt(max(self.left, 0))
        return not self.won and reach < math.sqrt(2 * self.needed) - 1
