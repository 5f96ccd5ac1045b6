"""What a run reports: the decision trail of each of its ticks."""

from itertools import takewhile

from pydantic import computed_field

from apexflow.loop.plan import Stop
from apexflow.store.records import Span, Tick, Verdict
from apexflow.store.store import Store
from apexflow.values import Value


class SelfImproveReport(Value):
    ticks: list[Tick]
    live: int
    stopped: str | None = None
    """Why the run ended before its last tick."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_gain(self) -> float:
        """The validated points of all adoptions. It runs high: only a release's gain has been examined."""
        attempts = (attempt for tick in self.ticks for attempt in tick.attempts)
        return round(sum(a.gain.points for a in attempts if a.gain and a.verdict is Verdict.ADOPT), 2)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def releases(self) -> list[int]:
        return [tick.release for tick in self.ticks if tick.release is not None]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> int:
        return sum(tick.cost for tick in self.ticks)


def report_of(store: Store, span: Span, end: Tick | Stop) -> SelfImproveReport:
    ticks = list(takewhile(lambda tick: tick.number >= span.first, store.ticks()))[::-1]
    stopped = end.reason if isinstance(end, Stop) else None
    if isinstance(end, Tick) and end.last:
        stopped = "Every training task that was run already passes. Add harder tasks, or ones that fail."
    ticks = [tick for tick in ticks if tick.number <= span.last]
    return SelfImproveReport(ticks=ticks, live=store.release("live").number, stopped=stopped)
