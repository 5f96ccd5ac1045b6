"""Which of an attempt's candidates race, on which tasks, and for how many of its calls."""

from collections import deque
from collections.abc import Sequence

from apexflow.core.profile import Profile
from apexflow.core.records import Plan
from apexflow.core.trace import FAILURE_BELOW
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.loop.race import Race, Selection, TaskSampler
from apexflow.loop.worth import price

WATCHED = 30
"""The training tasks that the parent is first run on, and the most that a race is run on."""
RACE_SHARE = 0.35
"""Of an attempt's calls."""
LEAST_RACED = 8
"""On fewer tasks, a race picks its winner by luck."""


def room_in_race(calls: int, parent: Profile) -> int:
    """How many candidates an attempt can tell apart, if each node of the graph makes a call."""
    return max(2, int(RACE_SHARE * calls / LEAST_RACED / len(parent.setup.topology.nodes)))


def affordable(evaluator: Evaluator, entrants: Sequence[Profile], tick: int) -> list[Profile]:
    """As many as the race can tell apart, and at least two. All but the first take turns by tick."""
    left, chosen = RACE_SHARE * evaluator.meter.limit, list[Profile]()
    rest = deque(entrants[1:])
    rest.rotate(1 - tick)
    for each in (entrants[0], *rest):
        if (cost := LEAST_RACED * evaluator.cost(each)) <= left or len(chosen) < 2:
            left -= cost
            chosen.append(each)
    return sorted(chosen, key=entrants.index)


def race_sample(watched: Sequence[Evaluation]) -> Sequence[Evaluation]:
    """Of a sample that had to be enlarged to find a failure, the failures and some others."""
    failed = [each for each in watched if (each.score or 0) < FAILURE_BELOW]
    return (
        watched
        if len(watched) <= WATCHED
        else list({e.task.id: e for e in (*failed, *watched)}.values())[:WATCHED]
    )


def run_race(
    evaluator: Evaluator,
    plan: Plan,
    parent: Profile,
    entrants: Sequence[Profile],
    watched: Sequence[Evaluation],
    seed: int,
) -> tuple[Race, Profile]:
    """The finished race, and its winner. `seed` is the one that the parent was watched with."""
    meter, sample = evaluator.meter, race_sample(watched)
    kept_back = meter.left - int(RACE_SHARE * meter.limit)

    def observe(candidate: int, positions: Sequence[int]) -> list[float | None] | None:
        if meter.left - len(positions) * evaluator.cost(entrants[candidate]) < max(kept_back, 0):
            return None
        tasks = [sample[at].task for at in positions]
        return [each.score for each in evaluator.run(entrants[candidate], tasks, seed)]

    race = Race(
        [each.score or 0.0 for each in sample],
        [price(evaluator, parent, entrant) for entrant in entrants],
        Selection(**plan.numbers.get("selection", {})),
        TaskSampler(**plan.numbers.get("task_sampler", {})),
    )
    leaders = list(race.steps(observe))
    return race, entrants[leaders[-1] if leaders else 0]
