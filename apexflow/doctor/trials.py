"""A few real calls, timed. They use training tasks only, and leave nothing behind."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from pydantic import BaseModel, Field

from apexflow.agents.agent import Agent
from apexflow.agents.evaluate import Evaluator
from apexflow.agents.meter import Meter
from apexflow.agents.result import Result
from apexflow.domains.domain import Domain
from apexflow.domains.task import Task
from apexflow.errors import InputError
from apexflow.models.model import Model, ask
from apexflow.profiles.profile import Profile
from apexflow.store.cache import Cache

RUNS = 3
WRITER_TOKENS = 200
QUESTION = 'An assistant has these instructions:\n\n{prompt}\n\nReply in JSON with one short "rule" for it.'


class Sample(BaseModel):
    rule: str = Field(json_schema_extra={"maxLength": 200})


@dataclass(frozen=True)
class Trial:
    agent: Agent
    tasks: Sequence[Task]
    results: Sequence[Result]
    seconds: float
    """For one run: the median, since the first may have to wait for a model to load."""
    calls: int


def time_writer(writer: Model, prompt: str) -> float:
    writer.chat([{"role": "user", "content": "Hello"}], max_tokens=16)  # So that loading it is not timed.
    began, question = time.perf_counter(), QUESTION.format(prompt=prompt[: writer.context // 2])
    if ask(writer, [{"role": "user", "content": question}], Sample, max_tokens=WRITER_TOKENS) is None:
        raise InputError(
            "The writer's reply was cut off, or did not keep to its JSON schema. Under [model], name one "
            "that answers without long reasoning, on a server that supports structured output."
        )
    return time.perf_counter() - began


def try_agent(agent: Agent, profile: Profile, domain: Domain) -> Trial:
    tasks, results, seconds = domain.train[:RUNS], [], []
    with _uncached() as meter:
        for task in tasks:
            began = time.perf_counter()
            results.append(agent.run(profile, task, 0, meter))
            seconds.append(time.perf_counter() - began)
    return Trial(agent, tasks, results, median(seconds), agent.most_calls(profile))


def try_scorer(domain: Domain, trial: Trial) -> tuple[list[float], Trial]:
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
