"""Runs two profiles on the same tasks, in turns, for as long as the calls last."""

from collections.abc import Callable, Iterator, Sequence

from apexflow.agents.evaluate import Evaluation, Evaluator
from apexflow.domains.domain import Unit
from apexflow.domains.task import Task
from apexflow.errors import OutageError
from apexflow.profiles.profile import Profile
from apexflow.traces.redaction import redact
from apexflow.trust.pairs import MOST_MISSING, Pair, pair
from apexflow.values import derive_seed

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
        news += new
        check_answering(olds)
        broken = _too_many_missing(news)
        if broken:
            _check_alive(evaluator, before, old, seed)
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
        check_answering(done)
    return done


def check_answering(done: Sequence[Evaluation]) -> None:
    if _too_many_missing(done):
        raise _outage(done)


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


def _check_alive(evaluator: Evaluator, profile: Profile, worked: Sequence[Evaluation], seed: int) -> None:
    """Tells a candidate that breaks the agent from an outage that began in the candidate's turn."""
    tasks = [each.task for each in worked if each.score is not None][:1]
    if tasks and evaluator.meter.left >= evaluator.cost(profile):
        probe = evaluator.run(profile, tasks, derive_seed(seed, "probe"))
        if probe[0].score is None:
            raise _outage(probe)


def _outage(done: Sequence[Evaluation]) -> ResultsMissing:
    return ResultsMissing(
        f"The comparison waits, because {missing_note(done).rstrip('.')}. Nothing was decided or lost. "
        "When that is put right, run the same command to go on."
    )
