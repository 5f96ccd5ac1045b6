"""A few real calls, timed. They use training tasks only, and leave nothing behind."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.evaluator import Evaluator
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result
from apexflow.store.cache import Cache

RUNS = 3


@dataclass(frozen=True)
class Sample:
    agent: Agent
    tasks: Sequence[Task]
    results: Sequence[Result]
    seconds: float
    """For one run: the median, since the first may have to wait for a model to load."""
    calls: int


def try_agent(agent: Agent, profile: Profile, domain: Domain) -> Sample:
    tasks, results, seconds = domain.train[:RUNS], [], []
    with _uncached() as meter:
        for task in tasks:
            began = time.perf_counter()
            results.append(agent.run(profile, task, 0, meter))
            seconds.append(time.perf_counter() - began)
    return Sample(agent, tasks, results, median(seconds), agent.most_calls(profile))


def try_scorer(domain: Domain, trial: Sample) -> tuple[list[float], Sample]:
    """The scores, and the trial with the time and the calls that scoring adds."""
    scores, seconds = [], []
    with _uncached() as meter:
        evaluator = Evaluator(trial.agent, {}, meter)
        for task, result in zip(trial.tasks, trial.results, strict=True):
            began = time.perf_counter()
            scores.append(evaluator.score(domain.scorer, task, result))
            seconds.append(time.perf_counter() - began)
        if domain.audit:
            evaluator.score(domain.audit, trial.tasks[0], trial.results[0])
    return scores, replace(
        trial, seconds=trial.seconds + median(seconds), calls=trial.calls + domain.scorer.calls
    )


@contextmanager
def _uncached() -> Iterator[Meter]:
    with TemporaryDirectory() as folder:
        yield Meter(Cache(Path(folder)), "doctor", sys.maxsize)
