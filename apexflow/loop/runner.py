"""Runs the agent for the steps of a tick, within their calls and the run's time, and keeps the results."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from apexflow.core.errors import LimitReached
from apexflow.core.progress import track
from apexflow.core.records import Plan
from apexflow.core.redaction import redact
from apexflow.core.spend import AMOUNTS
from apexflow.core.values import digest
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.domain import Domain, retire
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.limit import cost_limit
from apexflow.evaluation.meter import Meter, Purpose
from apexflow.loop.checks.allowance import retired_units
from apexflow.store.evaluations import write_evaluations
from apexflow.store.store import Store


@dataclass(frozen=True)
class Runner:
    store: Store
    agent: Agent
    domains: Sequence[Domain]
    concurrency: int
    deadline: float

    def check_time(self) -> None:
        if time.time() > self.deadline:
            raise LimitReached.of("`max_minutes`")

    def domains_of(self, plan: Plan) -> dict[str, Domain]:
        retired = retired_units(self.store, plan.retired)
        return {domain.name: retire(domain, retired) for domain in self.domains}

    @contextmanager
    def evaluator(self, tick: int, stage: str, label: str, limit: int) -> Iterator[Evaluator]:
        """Steps take turns where the agent does: a model server is much quicker on one prompt at a time."""
        turns, at_once = _limits(self.store.workspace, self.concurrency)
        with turns, track(f"Tick {tick}: {label}", limit) as advance:

            def after_a_call(calls: int) -> None:
                advance(calls)
                self.check_time()

            meter = Meter(self.store.cache, stage, limit, after_a_call)
            meter.purpose = Purpose(tick)
            yield Evaluator(
                self.agent, {d.name: d.scorer for d in self.domains}, meter, self.concurrency, at_once
            )
        if most := cost_limit():
            most.tell_gaps()

    def record(self, plan: Plan, stage: str, done: Sequence[Evaluation]) -> dict[str, str]:
        domains = self.domains_of(plan).values()
        splits = {task.hash: split.value for d in domains for split, tasks in d.splits() for task in tasks}
        rows = [
            _row(each) | {"tick": plan.tick, "stage": stage, "split": splits.get(each.task.hash)}
            for each in done
        ]
        return write_evaluations(self.store, plan.tick, digest(plan.start, plan.moves, stage)[:12], rows)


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
        **{name: getattr(evaluation.spent, name) for name in AMOUNTS},
    }
