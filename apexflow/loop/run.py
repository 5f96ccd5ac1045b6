"""All that the steps of a tick work with: the store, the tasks, the agent and the writer."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from apexflow.core.errors import ApexflowError, InputError
from apexflow.core.evidence import Propose
from apexflow.core.model import Model
from apexflow.core.progress import track
from apexflow.core.records import Plan
from apexflow.core.redaction import redact
from apexflow.core.settings import Settings
from apexflow.core.state import State
from apexflow.core.values import Value, digest
from apexflow.evaluation.agents.agent import Agent
from apexflow.evaluation.domain import Domain, retire
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.meter import Meter
from apexflow.loop.checks.allowance import Allowance, allowance, retired_units
from apexflow.store.evaluations import write_evaluations
from apexflow.store.store import Store
from apexflow.tuning.slots import NumberSlots

OUT_OF_TIME = "The run reached `max_minutes`. Nothing is lost: run the same command to go on."
Outcome = TypeVar("Outcome", bound=Value)
Statuses = Callable[[Any], Mapping[str, object]]
"""Given the working `Profile`, or the `Tuning` of a slot of numbers."""


class OutOfTime(ApexflowError, TimeoutError):
    """The run has reached `max_minutes`. As a TimeoutError, it is no missing result and no ring's crash."""


@dataclass
class Run:
    store: Store
    settings: Settings
    prompt: str
    domains: Sequence[Domain]
    slots: tuple[str, ...]
    agent: Agent
    writer: Model | None = None
    """None when no slot needs one."""
    propose: Propose | None = None
    statuses: Statuses | None = None
    numbers: NumberSlots = field(default_factory=NumberSlots)
    began: float = field(default_factory=time.time)

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout([(domain.train, domain.validation, domain.exam) for domain in self.domains])

    @cached_property
    def setting(self) -> str:
        """A tick that was cut off goes on only while this is the same."""
        tasks = [
            [
                domain.name,
                domain.scorer.name,
                domain.contract,
                domain.audit and domain.audit.name,
                [digest(task) for task in domain.must_pass],
                [[digest(task) for task in split] for _, split in domain.splits()],
            ]
            for domain in self.domains
        ]
        settings = self.settings
        agent = settings.agent.model_dump(include={"max_tokens", "temperature"})
        loop = settings.loop.model_dump(exclude={"ticks", "max_minutes"})
        return digest(
            self.prompt, settings.agent_name, agent, settings.model.name, tasks, self.slots, loop,
            settings.rings, self.numbers.setting,
        )  # fmt: skip

    @cached_property
    def scoring(self) -> str:
        """A look that was cut off goes on only while this is the same."""
        exams = [[domain.scorer.name, sorted(map(digest, domain.exam))] for domain in self.domains]
        return digest(exams, self.settings.agent.model_dump(include={"max_tokens", "temperature"}))

    @property
    def format_version(self) -> int:
        """Nothing is proposed that production could not read."""
        return self.settings.production.format or self.store.journal.format

    @property
    def is_overdue(self) -> bool:
        minutes = self.settings.loop.max_minutes
        return minutes is not None and time.time() - self.began > 60 * minutes

    def check_time(self) -> None:
        if self.is_overdue:
            raise OutOfTime(OUT_OF_TIME)

    def allowance(self, plan: Plan, state: State) -> Allowance:
        return allowance(self.store, state, self.domains, retired_units(self.store, plan.retired))

    def domains_of(self, plan: Plan) -> dict[str, Domain]:
        retired = retired_units(self.store, plan.retired)
        return {domain.name: retire(domain, retired) for domain in self.domains}

    def once(self, plan: Plan, step: str, kind: type[Outcome], work: Callable[[], Outcome]) -> Outcome:
        """A step that has finished is not done again, whichever run or retry asks."""

        def checked() -> Outcome:
            if self.store.journal.state().plan != plan:
                raise InputError(f"Another run has taken over tick {plan.tick}. Start a new run.")
            return work()

        return self.store.cache.remember(digest(plan.id, step), kind, checked)

    @contextmanager
    def evaluator(self, stage: str, label: str, limit: int) -> Iterator[Evaluator]:
        """Steps take turns where the agent does: a model server is much quicker on one prompt at a time."""
        turns, at_once = _limits(self.store.workspace, self.settings.agent.concurrency)
        with turns, track(label, limit) as advance:

            def after_a_call(calls: int) -> None:
                advance(calls)
                self.check_time()

            meter = Meter(self.store.cache, stage, limit, after_a_call)
            scorers = {domain.name: domain.scorer for domain in self.domains}
            yield Evaluator(self.agent, scorers, meter, self.settings.agent.concurrency, at_once)

    def record(self, plan: Plan, stage: str, done: Sequence[Evaluation]) -> dict[str, str]:
        splits = {
            task.hash: split.value
            for domain in self.domains_of(plan).values()
            for split, tasks in domain.splits()
            for task in tasks
        }
        rows = [
            evaluation_row(each) | {"tick": plan.tick, "stage": stage, "split": splits.get(each.task.hash)}
            for each in done
        ]
        return write_evaluations(
            self.store, f"{plan.tick:06}-{digest(plan.start, plan.moves, stage)[:12]}", rows
        )


@cache
def _limits(workspace: Path, concurrency: int) -> tuple[threading.Semaphore, threading.Semaphore]:
    """On steps, and on runs of the agent. They are kept out of `Run`, so that it can be sent to a worker."""
    return threading.Semaphore(concurrency), threading.Semaphore(concurrency)


def evaluation_row(evaluation: Evaluation) -> dict[str, object]:
    return {
        "profile": evaluation.profile,
        "domain": evaluation.task.domain,
        "task_id": evaluation.task.id,
        "seed": evaluation.seed,
        "score": evaluation.score,
        "output": evaluation.result and redact(evaluation.result.output),
        "error": evaluation.error and redact(evaluation.error),
    }
