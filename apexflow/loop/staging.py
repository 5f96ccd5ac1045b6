"""What a run adopted and its tasks could not prove, staged as an unexamined release."""

from collections.abc import Iterator
from itertools import takewhile

from apexflow.core.records import Adoption, Check, Gain, Origin, Release, Saving, Status, Tick
from apexflow.core.settings import Settings
from apexflow.core.slot import slot_name
from apexflow.core.state import Events, State
from apexflow.core.stats.exam import USEFUL_POINTS
from apexflow.core.stats.gate import Decision
from apexflow.core.stats.power import STEADY_VARIANCE, tasks_to_detect
from apexflow.evaluation.domain import SHARE, Split
from apexflow.loop.checks.allowance import Allowance, Exam
from apexflow.loop.checks.gate import admit
from apexflow.releases.proving import try_staged
from apexflow.store.store import Store

MODEST_POINTS = 10


def stage(store: Store, settings: Settings, exam: Exam) -> None:
    """Once, as a run ends, and only where more ticks are no way to a proof: the tasks are few, or
    production is to be the exam."""
    with store.writing() as state:
        if release := _unproved(store, settings, exam, state):
            store.commit(Events(release=release))
    try_staged(store, settings)


def _unproved(store: Store, settings: Settings, exam: Exam, state: State) -> Release | None:
    if not (exam.domains and state.live and state.adoptions) or state.plan:
        return None
    left, tick = exam.allowance(state, state.retired), _last_judged(store)
    if not tick or tick.live != state.live.release or exam.open_look(state, left):
        return None
    gain = _gain(tick)
    plan = next(plan for plan in store.plans() if plan.tick == tick.number)
    assert gain
    is_worth_it = left.is_small or (settings.production.prove and gain.points > 0)
    made = {each.profile for each in store.releases() if each.base == tick.live}
    if not is_worth_it or tick.working in {state.live.profile, *made, *state.barred}:
        return None
    held = {each.attempt for each in plan.adoptions} | {each.id for each in tick.attempts}
    if not (adoptions := tuple(each for each in state.adoptions if each.attempt in held)):
        return None
    return Release(
        number=state.releases,
        profile=tick.working,
        origin=Origin.CYCLE,
        agent=settings.agent_name,
        model=settings.agent.listed_model,
        base=tick.live,
        tick=tick.number,
        adoptions=adoptions,
        checks=(*_screens(store, adoptions), *tick.checks),
        notes=(proof_needs(left, gain, next(c.saving for c in tick.checks if c.name == "exam")),),
    )


def _last_judged(store: Store) -> Tick | None:
    """The latest tick that measured the working profile as it is now, unless a check has held it back."""
    last = next(store.ticks(), None)
    for tick in takewhile(lambda t: last and (t.working, t.live) == (last.working, last.live), store.ticks()):
        vetoes = admit(check for check in tick.checks if check.name != "exam")
        if tick.gate == Decision.DEMOTE or vetoes.verdict is not Decision.PASS:
            return None
        if _gain(tick):
            return tick
    return None


def _gain(tick: Tick) -> Gain | None:
    return next((check.gain for check in tick.checks if check.name == "exam"), None)


def _screens(store: Store, adoptions: tuple[Adoption, ...]) -> Iterator[Check]:
    ids = {each.attempt for each in adoptions}
    attempts = [each for tick in store.ticks() for each in tick.attempts if each.id in ids]
    for each in sorted(attempts, key=lambda attempt: attempt.tick):
        reason = f"tick {each.tick} adopted {slot_name(each.slot)} on {each.domain}, on validation"
        yield Check(name="screen", status=Status.UNEXAMINED, reason=reason, gain=each.gain)


def proof_needs(left: Allowance, gain: Gain, saving: Saving | None = None) -> str:
    """A gain measured on few tasks tends to be too high, so the aim is at most `USEFUL_POINTS`."""
    points = round(min(gain.points, USEFUL_POINTS)) if gain.points >= 1 else MODEST_POINTS
    aim = f"a loss of under {saving.margin:g} points" if saving else f"+{points} points"
    needed = tasks_to_detect(saving.margin if saving else points, left.level, variance=STEADY_VARIANCE)
    if needed <= left.size:
        return f"The exam's {left.size} tasks did not prove it, though they are enough for {aim}."
    in_all = round(needed / SHARE[Split.EXAM], -1)
    return (
        f"To prove {aim} takes about {needed:,} exam tasks, or {in_all:,.0f} tasks in all "
        f"if apexflow splits your file. The exam has {left.size}."
    )
