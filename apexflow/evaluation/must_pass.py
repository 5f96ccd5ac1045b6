"""The tasks that no change may break."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from apexflow.core.profile import Profile
from apexflow.core.records import MUST_PASS, Status
from apexflow.core.stats.pairs import Pair
from apexflow.core.task import Task
from apexflow.core.values import derive_seed
from apexflow.evaluation.compare import paired
from apexflow.evaluation.domain import Domain, Unit
from apexflow.evaluation.evaluator import Evaluator

RERUNS = 4


class Held(NamedTuple):
    status: Status
    reason: str
    is_broken: bool = False
    """By wrong answers, or by giving none where the other profile does."""


def must_pass(
    evaluator: Evaluator, before: Profile, after: Profile, domains: Sequence[Domain], seed: int
) -> Held | None:
    """None if there are no such tasks."""
    if not (tasks := [task for domain in domains for task in domain.must_pass]):
        return None
    run = partial(paired, evaluator, before, after)
    results = list(zip(tasks, run([(task,) for task in tasks], seed), strict=False))
    losses = {task.id: _losses(_reruns(run, task, seed)) for task, each in results if each.best < 0}
    if broken := [name for name, lost in losses.items() if lost is not None and lost >= RERUNS / 2]:
        return Held(Status.DEMOTED, f"it breaks {MUST_PASS} task {', '.join(broken[:5])}", is_broken=True)
    silent = (task for task, each in results if _is_silent(each))
    if crashed := [
        task.id for task in silent if sum(map(_is_silent, _reruns(run, task, seed))) >= RERUNS / 2
    ]:
        return Held(
            Status.FLAGGED, f"it gives no result on {MUST_PASS} task {', '.join(crashed[:5])}", is_broken=True
        )
    if doubtful := [name for name, lost in losses.items() if lost is None or lost > 0]:
        return Held(Status.FLAGGED, f"it may break {MUST_PASS} task {', '.join(doubtful[:5])}")
    if any(each.after is None for _, each in results):
        return Held(Status.FLAGGED, f"not every {MUST_PASS} task gave a result: check the agent")
    if len(results) < len(tasks):
        return Held(Status.FLAGGED, f"not every {MUST_PASS} task gave a result: raise `budget`")
    failing = sum(each.after != 1 for _, each in results)
    return Held(Status.PASSED, f"it breaks none of {len(tasks)} {MUST_PASS} tasks ({failing} fail with both)")


def _is_silent(each: Pair) -> bool:
    return bool(each.before) and each.after is None


def _reruns(run: Callable[[list[Unit], int], Iterator[Pair]], task: Task, seed: int) -> list[Pair]:
    """One loss can be luck, and one missing result an outage."""
    seeds = (derive_seed(seed, "rerun", number) for number in range(RERUNS))
    return [each for rerun in seeds for each in run([(task,)], rerun)]


def _losses(pairs: Sequence[Pair]) -> int | None:
    """Less the wins. None if the calls ran out."""
    if len(pairs) < RERUNS or any(each.missing for each in pairs):
        return None
    return sum((each.best < 0) - (each.best > 0) for each in pairs)
