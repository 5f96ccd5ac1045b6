"""Runs the agent on tasks and scores it."""

import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from apexflow.agents.agent import Agent, RunFailed
from apexflow.agents.meter import Meter
from apexflow.agents.result import Result
from apexflow.domains.scorers import Scorer
from apexflow.domains.task import Task
from apexflow.errors import ApexflowError, OutageError
from apexflow.profiles.profile import Profile
from apexflow.values import Value, derive_seed, digest

OUTAGES_IN_A_ROW = 3


@dataclass(frozen=True)
class Evaluation:
    profile: str
    task: Task
    seed: int
    score: float | None = None
    """None is a missing result, and `error` says why."""
    result: Result | None = None
    error: str | None = None


class Scored(Value):
    score: float


@dataclass
class Evaluator:
    agent: Agent
    scorers: Mapping[str, Scorer]
    """By domain."""
    meter: Meter
    concurrency: int = 1
    at_once: AbstractContextManager[object] = field(default_factory=nullcontext)
    """Held for each run, and shared with the evaluators that work beside this one."""
    done: list[Evaluation] = field(default_factory=list)
    _outages: list[OutageError] = field(default_factory=list)

    def cost(self, *profiles: Profile) -> int:
        """The most that one task can cost, run on each of these."""
        return sum(map(self.agent.most_calls, profiles))

    def run(self, profile: Profile, tasks: Sequence[Task], seed: int) -> list[Evaluation]:
        """Two profiles that are run with one seed get the same seed on each task."""
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            results = list(
                pool.map(lambda task: self._one(profile, task, derive_seed(seed, task.hash)), tasks)
            )
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self.done += results
        return results

    def retry(self, profile: Profile, evaluations: Sequence[Evaluation], seed: int) -> list[Evaluation]:
        """Gives each missing result a second chance, as far as the meter allows."""
        missing = [at for at, each in enumerate(evaluations) if each.score is None]
        missing = missing[: max(0, self.meter.left) // self.cost(profile)]
        again = dict(
            zip(missing, self.run(profile, [evaluations[at].task for at in missing], seed), strict=True)
        )
        return [again.get(at, each) for at, each in enumerate(evaluations)]

    def _one(self, profile: Profile, task: Task, seed: int) -> Evaluation:
        if len(self._outages) >= OUTAGES_IN_A_ROW:
            raise self._outages[-1]
        try:
            with self.at_once:
                result = self.agent.run(profile, task, seed, self.meter)
            self._outages = []
            return Evaluation(
                profile.id, task, seed, self.score(self.scorers[task.domain], task, result), result
            )
        except RunFailed as error:
            return Evaluation(profile.id, task, seed, error=str(error))
        except OutageError as error:
            self._outages.append(error)
            return Evaluation(profile.id, task, seed, error=str(error))

    def score(self, scorer: Scorer, task: Task, result: Result) -> float:
        if not scorer.costly:
            return _checked(scorer, task, result).score
        key = digest(scorer.name, task, result)
        return self.meter.cache.remember(key, Scored, lambda: _checked(scorer, task, result)).score


def _checked(scorer: Scorer, task: Task, result: Result) -> Scored:
    try:
        score = scorer.score(task, result)
    except ApexflowError:
        raise
    except Exception as error:
        raise RunFailed(f"the scorer raised {type(error).__name__}: {error}") from error
    if not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
        raise RunFailed(f"the scorer {scorer.name.split()[0]!r} gave {score!r}, not a number from 0 to 1")
    return Scored(score=float(score))
