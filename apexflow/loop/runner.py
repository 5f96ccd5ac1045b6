"""Runs the agent for the steps of a tick, within their calls and the run's time, and keeps the results."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from apexflow.core.errors import ApexflowError
from apexflow.core.progress import track
from apexflow.core.records import Plan
from apexflow.core.redaction import redact
from apexflow.core.values import digest
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.domain import Domain, retire
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.meter import Meter
from apexflow.loop.checks.allowance import retired_units
from apexflow.store.evaluations import write_evaluations
from apexflow.store.store import Store

OUT_OF_TIME = "The run reached `max_minutes`. Nothing is lost: run the same command to go on."


class OutOfTime(ApexflowError, TimeoutError):
    """The run has reached `max_minutes`. As a TimeoutError, it is no missing result and no check's crash."""


@dataclass(frozen=True)
class Runner:
    store: Store
    agent: Agent
    domains: Sequence[Domain]
    concurrency: int
    deadline: float

    def check_time(self) -> None:
        if time.time() > self.deadline:
            raise OutOfTime(OUT_OF_TIME)

    def domains_of(self, plan: Plan) -> dict[str, Domain]:
        retired = retired_units(self.store, plan.retired)
        return {domain.name: retire(domain, retired) for domain in self.domains}

    @contextmanager
    def evaluator(self, stage: str, label: str, limit: int) -> Iterator[Evaluator]:
        """Steps take turns where the agent does: a model server is much quicker on one prompt at a time."""
        turns, at_once = _limits(self.store.workspace, self.concurrency)
        with turns, track(label, limit) as advance:

            def after_a_call(calls: int) -> None:
                advance(calls)
                self.check_time()

            meter = Meter(self.store.cache, stage, limit, after_a_call)
            yield Evaluator(
                self.agent, {d.name: d.scorer for d in self.domains}, meter, self.concurrency, at_once
            )

    def record(self, plan: Plan, stage: str, done: Sequence[Evaluation]) -> dict[str, str]:
        domains = self.domains_of(plan).values()
        splits = {task.hash: split.value for d in domains for split, tasks in d.splits() for task in tasks}
        rows = [
            _row(each) | {"tick": plan.tick, "stage": stage, "split": splits.get(each.task.hash)}
            for each in done
        ]
        name = f"{plan.tick:06}-{digest(plan.start, plan.moves, stage)[:12]}"
        return write_evaluations(self.store, name, rows)


@cache
def _limits(workspace: Path, concurrency: int) -> tuple[threading.Semaphore, threading.Semaphore]:
    """On steps, and on runs of the agent. They are kept out of `Runner`, so that it can be pickled."""
    return threading.Semaphore(concurrency), threading.Semaphore(concurrency)


def _row(evaluation: Evaluation) -> dict[str, object]:
    return {
        "profile": evaluation.profile,
        "domain": evaluation.task.domain,
        "task_id": evaluation.task.id,
        "seed": evaluation.seed,
        "score": evaluation.score,
        "output": evaluation.result and redact(evaluation.result.output),
        "error": evaluation.error and redact(evaluation.error),
    }
