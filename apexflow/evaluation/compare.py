"""Runs two profiles on the same tasks, for as long as the calls last."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice

from apexflow.core.errors import OutageError
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import MOST_MISSING, Pair, pair, score_interval
from apexflow.core.task import Task
from apexflow.core.values import clip, derive_seed
from apexflow.evaluation.domain import Unit
from apexflow.evaluation.evaluator import Evaluation, Evaluator, Job
from apexflow.evaluation.result import Result

BATCH = 10
"""Tasks that one profile runs before the other's turn. A model server reuses the prompt that they share."""
PASSES = 4
MISSING = "results are missing"
"""In a stored reason, what follows these words is an agent's error, which may quote a held-out task."""
GRACE = 30
"""The share of missing results is taken over at least this many tasks."""


class ResultsMissing(OutageError):
    """A profile that is known to work gave too few results to compare."""


def paired(
    evaluator: Evaluator,
    before: Profile,
    after: Profile,
    units: Sequence[Unit],
    seed: int,
    score: Callable[[Evaluation], float | None] = lambda evaluation: evaluation.score,
    *,
    repeats: int = 1,
    shuffled: bool = False,
) -> Iterator[Pair]:
    """Stops early if the candidate alone keeps giving no result. Raises OutageError if the other does too.

    Runs that are `shuffled` come in a random order, so that no bad spell of the agent's can favour a profile.
    """
    olds: list[Evaluation] = []
    news: list[Evaluation] = []
    at = 0
    size = max(BATCH, evaluator.concurrency)
    cost = repeats * evaluator.cost(before, after)
    seeds = [seed, *(derive_seed(seed, "repeat", n) for n in range(1, repeats))]
    while batch := _affordable(units[at : at + math.ceil(size / repeats)], evaluator.meter.left, cost):
        at += len(batch)
        jobs = [Job(p, task, s) for p in (before, after) for unit in batch for task in unit for s in seeds]
        order = list(range(len(jobs)))
        if shuffled:
            random.Random(f"{seed} {batch[0][0].hash}").shuffle(order)
        done = dict(zip(order, evaluator.run_twice_if_missing([jobs[n] for n in order]), strict=True))
        old, new = ([done[start + n] for n in range(len(jobs) // 2)] for start in (0, len(jobs) // 2))
        olds += old
        news += [b for a, b in zip(old, new, strict=True) if a.score is not None]
        if broken := any(each.score is None for each in done.values()):
            _check_answering(evaluator, before, olds, seed)
            if broken := _too_many_missing(news):
                _check_alive(evaluator, before, olds, seed)
        scores = [iter([score(each) for each in side]) for side in (old, new)]
        for unit in batch:
            first, second = (list(islice(side, len(unit) * repeats)) for side in scores)
            yield _pair_of(unit, first, second, repeats)
        if broken:
            return


def _pair_of(unit: Unit, before: Sequence[float | None], after: Sequence[float | None], repeats: int) -> Pair:
    whole, domains = pair(before, after, unit[0].domain, unit[0].unit), [task.domain for task in unit]

    def best_in(domain: str) -> float:
        old, new = (
            [s for at, s in enumerate(side) if domains[at // repeats] == domain] for side in (before, after)
        )
        return pair(old, new).best

    names = sorted(set(domains))
    return whole._replace(parts=tuple((name, best_in(name)) for name in names)) if names[1:] else whole


def in_passes(
    evaluator: Evaluator, before: Profile, after: Profile, units: Sequence[Unit], seed: int
) -> Iterator[Pair]:
    """Every unit, and then every unit again if the agent's results turn out to vary.

    The passes are not independent evidence, so this is only for comparisons that steer the search.
    """
    for number in range(PASSES):
        taken = 0
        for each in paired(evaluator, before, after, units, pass_seed(seed, number)):
            if number and not taken and not evaluator.varies:
                return
            taken += 1
            yield each
        if taken < len(units):
            return


def pass_seed(seed: int, number: int) -> int:
    return derive_seed(seed, "pass", number) if number else seed


def run_checked(evaluator: Evaluator, profile: Profile, tasks: Sequence[Task], seed: int) -> list[Evaluation]:
    """For a profile that is known to work, so that many missing results mean an outage."""
    done: list[Evaluation] = []
    for at in range(0, len(tasks), size := max(BATCH, evaluator.concurrency)):
        batch = tasks[at : at + size][: max(0, evaluator.meter.left) // evaluator.cost(profile)]
        done += evaluator.run_twice_if_missing([Job(profile, task, seed) for task in batch])
        _check_answering(evaluator, profile, done, seed)
    scored = [(each.task, each.result) for each in done if each.result]
    if scored and not any(each.score for each in done):
        say(f"All {len(scored)} runs scored 0. {beside_expected(*scored[0])}")
    return done


def beside_expected(task: Task, result: Result) -> str:
    """So that an owner can tell a wrong answer from one that the scorer cannot read."""
    answered = f"On task {clip(task.id, 40)} the agent answered {clip(redact(result.output), 200)!r}"
    expected = " or ".join(repr(clip(redact(each), 200)) for each in task.answers[:5])
    return f"{answered}, where {expected} was expected." if expected else f"{answered}."


def missing_note(done: Sequence[Evaluation]) -> str:
    errors = [each.error for each in done if each.error]
    return f"more than a tenth of the {MISSING}: {redact(errors[-1])[:300]}" if errors else ""


def _affordable(units: Sequence[Unit], calls: int, cost: int) -> Sequence[Unit]:
    return units[: sum(total <= calls for total in accumulate(len(unit) * cost for unit in units))]


def _too_many_missing(done: Sequence[Evaluation]) -> bool:
    return sum(each.score is None for each in done) > MOST_MISSING * max(len(done), GRACE)


def _check_answering(evaluator: Evaluator, profile: Profile, done: Sequence[Evaluation], seed: int) -> None:
    """A few tasks that always fail can crowd into one sample, and a rerun would draw the same one. So while
    the agent is alive, the run stops only when clearly more than a tenth are missing."""
    if not _too_many_missing(done):
        return
    _check_alive(evaluator, profile, done, seed)
    missing = [each.task.id for each in done if each.score is None]
    size = max(len(done), GRACE)
    if score_interval(len(missing) / size, size)[0] > MOST_MISSING:
        raise _outage(done, f" Other tasks work; among those that do not are {', '.join(missing[:5])}.")


def _check_alive(evaluator: Evaluator, profile: Profile, done: Sequence[Evaluation], seed: int) -> None:
    """Runs a task that worked once more, to tell an outage from tasks or a candidate that break the agent."""
    if not (worked := [each.task for each in done if each.score is not None]):
        raise _outage(done)
    if evaluator.meter.left >= evaluator.cost(profile):
        probe = evaluator.run(profile, worked[:1], derive_seed(seed, "probe", len(done)))
        if probe[0].score is None:
            raise _outage(probe)


def _outage(done: Sequence[Evaluation], which: str = "") -> ResultsMissing:
    return ResultsMissing(
        f"The comparison waits, because {missing_note(done).rstrip('.')}.{which} "
        "Nothing was decided or lost. When that is put right, run the same command to go on."
    )
