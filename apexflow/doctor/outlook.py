"""What to expect of a tick: how long it takes, and what its exam can prove."""

from collections.abc import Sequence

from apexflow.domains.domain import SHARE, Domain, Split
from apexflow.loop.evolve import RACE_SHARE, WATCHED
from apexflow.settings import Settings
from apexflow.store.store import Store
from apexflow.trust.allowance import allowance, retired_units
from apexflow.trust.betting import tasks_to_detect
from apexflow.trust.exam import look_level
from apexflow.values import Value

MODEST_POINTS = 10
SAMPLED_RINGS = 2
"""The tournament and the red team."""


class Pace(Value):
    call: float
    """Seconds for a run of the agent with its scoring, divided by the calls that it costs."""
    calls_a_run: int
    writer: float = 0


class Outlook(Value):
    tick_calls: int
    tick_seconds: float
    tick_seconds_at_most: float
    exam_tasks: int
    detectable_points: float
    tasks_for_10_points: int


def outlook(store: Store, settings: Settings, domains: Sequence[Domain], pace: Pace) -> Outlook:
    state, loop = store.journal.state(), settings.loop
    exam = allowance(store, state, domains, retired_units(store, state.retired))
    calls = _likely_calls(settings, domains, pace.calls_a_run)
    each = pace.call / settings.agent.concurrency
    writing = pace.writer * min(loop.top_k, len(loop.slots)) * len(domains)
    return Outlook(
        tick_calls=calls,
        tick_seconds=round(calls * each + writing, 1),
        tick_seconds_at_most=round(loop.budget * each + writing, 1),
        exam_tasks=exam.size,
        detectable_points=round(exam.detectable, 1),
        tasks_for_10_points=int(round(tasks_to_detect(MODEST_POINTS, look_level(1)) / SHARE[Split.EXAM], -2)),
    )


def _likely_calls(settings: Settings, domains: Sequence[Domain], calls_a_run: int) -> int:
    """For a tick that finds something, so that the rings are consulted. A comparison runs two profiles."""
    budget, targets = settings.loop.budget, min(settings.loop.top_k, len(settings.loop.slots))
    validation, exam = (
        sum(len(getattr(each, split)) for each in domains) for split in ("validation", "exam")
    )
    watched = sum(min(WATCHED, len(each.train)) for each in domains)
    race = min(RACE_SHARE * budget / 2, 2 * targets * watched * calls_a_run)
    search = min(budget / 2, race + calls_a_run * (watched + (targets + 1) * validation))
    sample = min(settings.rings.sample, sum(len(each.train) for each in domains))
    return round(min(budget, search + 2 * calls_a_run * (validation + SAMPLED_RINGS * sample + exam / 2)))
