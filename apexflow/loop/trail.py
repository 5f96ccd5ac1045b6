"""What a run reports: the decision trail of each of its ticks."""

from itertools import takewhile

from pydantic import computed_field

from apexflow.core.policy import PolicyRound, ReallocationPolicy
from apexflow.core.records import Tick, TickRange, Verdict
from apexflow.core.spend import Spend
from apexflow.core.values import Value
from apexflow.loop.plan import Stop
from apexflow.releases.history import ReleaseStatus, histories
from apexflow.store.store import Store


class SelfImproveReport(Value):
    ticks: list[Tick]
    live: int
    stopped: str | None = None
    """Why the run ended before its last tick."""
    out_of_time: bool = False
    """Whether it ended at `max_minutes` or `max_cost`, so that the next run goes on with it."""
    staged: int | None = None
    """The unexamined release that holds what was adopted and not proved."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_gain(self) -> float:
        """The validated points of all adoptions. It tends to be too high, since no exam has judged it.
        Estimates from replays, and what the run demoted, are left out."""
        lost = {attempt for tick in self.ticks for attempt in tick.demoted}
        attempts = (a for tick in self.ticks for a in tick.attempts if not a.estimate and a.id not in lost)
        return round(sum(a.gain.points for a in attempts if a.gain and a.verdict is Verdict.ADOPT), 2)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def releases(self) -> list[int]:
        return [tick.release for tick in self.ticks if tick.release is not None]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> int:
        return sum(tick.cost for tick in self.ticks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def spent(self) -> Spend:
        """By the ticks that were finished."""
        return sum((tick.spent for tick in self.ticks if tick.spent), Spend())


class RecursiveReport(SelfImproveReport):
    """`ticks` are those of all the rounds."""

    rounds: list[PolicyRound]
    policy: ReallocationPolicy
    """The rule that a further round would use."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_policy_gain(self) -> float:
        """An estimate from replays: the further points in a tick that the adopted rules would have earned."""
        adopted = (each.gain for each in self.rounds if each.verdict is Verdict.ADOPT)
        return round(sum(gain.points for gain in adopted if gain), 2)


def report_of(store: Store, span: TickRange, end: Tick | Stop) -> SelfImproveReport:
    stopped = end.reason if isinstance(end, Stop) else None
    if isinstance(end, Tick) and end.last:
        stopped = "Every training task that was run already passes. Add harder tasks, or ones that fail."
    return SelfImproveReport(
        ticks=ticks_between(store, span.first, span.last),
        live=store.release("live").number,
        stopped=stopped,
        out_of_time=isinstance(end, Stop) and end.at_limit,
        staged=staged_release(store),
    )


def staged_release(store: Store) -> int | None:
    if not (last := next(store.ticks(), None)) or last.live != store.release("live").number:
        return None
    staged = (each for each in histories(store) if each.status is ReleaseStatus.UNEXAMINED)
    made = (each.release for each in staged if each.release.adoptions)
    return next(
        (each.number for each in made if (each.profile, each.base) == (last.working, last.live)), None
    )


def ticks_between(store: Store, first: int, last: int) -> list[Tick]:
    since = takewhile(lambda tick: tick.number >= first, store.ticks())
    return [tick for tick in since if tick.number <= last][::-1]
