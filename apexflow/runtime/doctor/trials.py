"""A few real calls, timed. They use training tasks and made-up runs only, and leave nothing behind."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from apexflow.core.errors import ApexflowError, InputError
from apexflow.core.evidence import Evidence
from apexflow.core.model import ChatRequest, Model, NoAnswer, Reply, Usage, Wrapper
from apexflow.core.profile import Profile
from apexflow.core.settings.credentials import hide
from apexflow.core.slot import Slot
from apexflow.core.spend import Spend
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import derive_seed, input_hash
from apexflow.evaluation.agents.agent import Agent, RunFailed
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.evaluator import Evaluator
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result
from apexflow.slots.writing.question import UNUSABLE
from apexflow.store.cache import Cache
from apexflow.store.selection import TracePool
from apexflow.store.traces import TraceTable

RUNS, MOST_RUNS = 3, 9
NO_SUCH_MODEL = "no-such-model"


@dataclass(frozen=True)
class Sample:
    agent: Agent
    tasks: Sequence[Task]
    results: Sequence[Result]
    seconds: float
    """For one run: the median, since the first may have to wait for a model to load."""
    calls: int
    spent: Spend
    """By all of the runs."""


def try_agent(agent: Agent, profile: Profile, domain: Domain, first: int = 0) -> Sample:
    tasks, results, seconds = domain.train[first : first + RUNS], [], []
    with _uncached() as meter:
        for task in tasks:
            began = time.perf_counter()
            results.append(agent.run(profile, task, derive_seed(0, task.hash), meter))
            seconds.append(time.perf_counter() - began)
    return Sample(agent, tasks, results, median(seconds), agent.most_calls(profile), meter.made)


def answers_on_any_model(agent: Agent, profile: Profile, task: Task) -> bool:
    """An agent that uses the `model` of its request fails when that model does not exist."""
    with _uncached() as meter, suppress(RunFailed, ApexflowError):
        agent.run(profile.with_value("model", NO_SUCH_MODEL), task, 0, meter)
        return True
    return False


def try_scorer(domain: Domain, trial: Sample) -> tuple[list[float], Sample]:
    """The scores, and the trial with the time and the calls that scoring adds."""
    scores, seconds = [], []
    with _uncached() as meter:
        evaluator = Evaluator(trial.agent, {}, meter)
        for task, result in zip(trial.tasks, trial.results, strict=True):
            began = time.perf_counter()
            scores.append(evaluator.score(domain.scorer, task, result))
            seconds.append(time.perf_counter() - began)
        spent = trial.spent + meter.made
        if domain.audit:
            evaluator.score(domain.audit, trial.tasks[0], trial.results[0])
    return scores, replace(
        trial, seconds=trial.seconds + median(seconds), calls=trial.calls + domain.scorer.calls, spent=spent
    )


def until_one_scores(profile: Profile, domain: Domain, trial: Sample) -> tuple[list[float], Sample]:
    """As `try_scorer`, on further tasks while all score 0: a weak agent fails three in a row by chance."""
    scores, scored = try_scorer(domain, trial)
    while not any(scores) and len(scores) < min(MOST_RUNS, len(domain.train)):
        scores += try_scorer(domain, try_agent(trial.agent, profile, domain, len(scores)))[0]
    return scores, scored


@contextmanager
def _uncached() -> Iterator[Meter]:
    with TemporaryDirectory() as folder:
        yield Meter(Cache(Path(folder)), "doctor", sys.maxsize)


NO_TRACES = TracePool(TraceTable(Path()), pinned=())
SAMPLES = (
    ("I was charged twice for one order, and want the second charge back.", "billing"),
    ("My invoice shows a charge that I do not know.", "billing"),
    ("The parcel has not come, and its tracking page is blank.", "shipping"),
    ("My parcel was left at the wrong door.", "shipping"),
)


def try_writer(writer: Model, prompt: str, slots: Sequence[Slot[Any]], *, loads: bool) -> Usage:
    """A tick's question for each slot. A model that `loads` on its first call is greeted first, untimed."""
    if loads:
        writer.chat([{"role": "user", "content": "Hello"}], max_tokens=16)
    heard, began = _Heard(writer), time.perf_counter()
    runs = [*_runs(right=False), *_runs(right=True)]
    for slot in slots:
        evidence = Evidence(slot.name, Profile(prompt=prompt), NO_TRACES, heard, sys.maxsize, 0, runs=runs)
        list(slot.propose(evidence))
        if UNUSABLE in evidence.dropped:
            raise InputError(_flaw(heard.replies[-1]))
    usage = sum((reply.usage for reply in heard.replies), Usage())
    return usage.model_copy(update={"seconds": time.perf_counter() - began})


def _runs(*, right: bool) -> list[Trace]:
    return [
        Trace(
            id=f"sample-{right}-{n}",
            task=task,
            input_hash=input_hash(task),
            expected=label,
            output=label if right else "sales",
            outcome=float(right),
        )
        for n, (task, label) in enumerate(SAMPLES)
    ]


def _flaw(reply: Reply) -> str:
    if reply.is_blank:
        return (
            "The writer used its tokens before it began to answer. "
            "Raise `context` under [model], or turn its reasoning down."
        )
    problem = "did not keep to its JSON schema" if reply.complete else "was cut off"
    return f"The writer's reply {problem}: {hide(reply.text)!r:.160}. Name a stronger one under [model]."


class _Heard(Wrapper):
    """The writer, with its replies kept."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.replies: list[Reply] = []

    def answer(self, request: ChatRequest) -> Reply:
        try:
            reply = self.model.answer(request)
        except NoAnswer as error:  # A tick would pass over it, and here it is the finding.
            raise InputError(str(error)) from error
        self.replies.append(reply)
        return reply
