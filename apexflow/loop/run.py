"""All that the steps of a tick work with: the store, the tasks, the agent and the writer."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from apexflow.agents.agent import Agent
from apexflow.agents.evaluate import Evaluation, Evaluator
from apexflow.agents.meter import Meter
from apexflow.domains.domain import Domain, retire
from apexflow.domains.seal import Seal
from apexflow.errors import InputError
from apexflow.loop.brief import Propose
from apexflow.loop.budget import ReallocationPolicy
from apexflow.models.model import Model
from apexflow.profiles.profile import Profile
from apexflow.progress import track
from apexflow.settings import Settings
from apexflow.store.evaluations import write_evaluations
from apexflow.store.records import Plan
from apexflow.store.state import State
from apexflow.store.store import Store
from apexflow.traces.redaction import redact
from apexflow.trust.allowance import Allowance, allowance, retired_units
from apexflow.values import Value, digest

Outcome = TypeVar("Outcome", bound=Value)
Statuses = Callable[[Profile], Mapping[str, object]]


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

    @cached_property
    def seal(self) -> Seal:
        return Seal([(domain.train, domain.validation, domain.exam) for domain in self.domains])

    @cached_property
    def setting(self) -> str:
        """A tick that was cut off goes on only while this is the same."""
        tasks = [
            [
                domain.name,
                domain.scorer.name,
                [[digest(task) for task in split] for _, split in domain.splits()],
            ]
            for domain in self.domains
        ]
        loop = self.settings.loop.model_dump(exclude={"ticks"})
        return digest(self.prompt, self.settings.agent_name, tasks, self.slots, loop, self.settings.rings)

    @property
    def policy(self) -> ReallocationPolicy:
        return ReallocationPolicy(
            **self.settings.loop.model_dump(include=set(ReallocationPolicy.model_fields))
        )

    def budget_of(self, slot: str, state: State) -> float:
        """Before it is scaled to the tick's total. Every slot starts with an equal share."""
        return state.budgets.get(slot, self.settings.loop.budget / 2 / self.settings.loop.top_k)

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
            meter = Meter(self.store.cache, stage, limit, advance)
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
