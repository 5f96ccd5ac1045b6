"""Runs two profiles on the same tasks, in turns, for as long as the calls last."""

from collections.abc import Callable, Iterator, Sequence

from apexflow.core.errors import OutageError
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import MOST_MISSING, Pair, pair, score_interval
from apexflow.core.task import Task
from apexflow.core.values import derive_seed
from apexflow.evaluation.domain import Unit
from apexflow.evaluation.evaluator import Evaluation, Evaluator

BATCH = 10
"""Tasks that one profile runs before the other's turn. A model server reuses the prompt that they share."""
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
) -> Iterator[Pair]:
    """Stops early if the candidate alone keeps giving no result. Raises OutageError if the other does too."""
    olds: list[Evaluation] = []
    news: list[Evaluation] = []
    at = 0
    while batch := _affordable(evaluator, units[at : at + max(BATCH, evaluator.concurrency)], before, after):
        at += len(batch)
        tasks = [task for unit in batch for task in unit]
        old, new = evaluator.run(before, tasks, seed), evaluator.run(after, tasks, seed)
        old, new = evaluator.retry(before, old, seed), evaluator.retry(after, new, seed)
        olds += old
        news += [b for a, b in zip(old, new, strict=True) if a.score is not None]
        _check_answering(evaluator, before, olds, seed)
        if broken := _too_many_missing(news):
            _check_alive(evaluator, before, olds, seed)
        scores = {a.task.hash: (score(a), score(b)) for a, b in zip(old, new, strict=True)}
        for unit in batch:
            yield pair([scores[t.hash][0] for t in unit], [scores[t.hash][1] for t in unit], unit[0].domain)
        if broken:
            return


def run_checked(evaluator: Evaluator, profile: Profile, tasks: Sequence[Task], seed: int) -> list[Evaluation]:
    """For a profile that is known to work, so that many missing results mean an outage."""
    done: list[Evaluation] = []
    for at in range(0, len(tasks), size := max(BATCH, evaluator.concurrency)):
        batch = tasks[at : at + size][: max(0, evaluator.meter.left) // evaluator.cost(profile)]
        done += evaluator.retry(profile, evaluator.run(profile, batch, seed), seed)
        _check_answering(evaluator, profile, done, seed)
    return done


def missing_note(done: Sequence[Evaluation]) -> str:
    errors = [each.error for each in done if each.error]
    return f"more than a tenth of the results are missing: {redact(errors[-1])[:300]}" if errors else ""


def _affordable(evaluator: Evaluator, units: Sequence[Unit], *profiles: Profile) -> list[Unit]:
    batch, left = [], evaluator.meter.left
    for unit in units:
        left -= len(unit) * evaluator.cost(*profiles)
        if left < 0:
            break
        batch.append(unit)
    return batch


def _too_many_missing(done: Sequence[Evaluation]) -> bool:
    return sum(each.score is None for each in done) > MOST_MISSING * max(len(done), GRACE)


def _check_answering(evaluator: Evaluator, profile: Profile, done: Sequence[Evaluation], seed: int) -> None:
    """A few tasks that always fail can crowd into one sample, and a rerun would draw the same one. So while
    the agent is alive, the run stops only when clearly more than a tenth are missing."""
    if not _too_many_missing(done):
        return
    _check_alive(evaluator, profile, done, seed)
    missing, size = [each.task.id for each in done if each.score is None], max(len(done), GRACE)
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
