"""apexflow, and the baselines."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apexflow import Store
from apexflow.core.examples import Examples
from apexflow.core.model import Model
from apexflow.core.profile import Profile
from apexflow.core.records import Attempt, Verdict
from apexflow.core.settings import Settings
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.stats.gate import Decision
from apexflow.core.task import Task
from apexflow.core.texts import Texts
from apexflow.core.topology import Topology
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.builtin import BuiltinAgent
from apexflow.evaluation.meter import Meter
from apexflow.loop.budget import LEAST_CALLS
from apexflow.loop.combine import Combined
from apexflow.loop.plan import Stop
from apexflow.loop.run import Run
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_tick
from apexflow.models.embedder import embed
from apexflow.slots.examples.choosing import gather, retrievals
from apexflow.store.cache import Cache
from apexflow.tuning.slots import NumberSlots
from benchmarks.peers.counting import Answer, Budget, Guess, OutOfBudget
from benchmarks.peers.sets import EMBEDDER, TaskSet

DEFAULTS = LoopSettings()
MOST_TICKS = 8


def start(tasks: TaskSet, budget: Budget) -> Guess:
    return Guess(answering(tasks, Profile(prompt=tasks.source.prompt)))


def no_model(tasks: TaskSet, budget: Budget) -> Guess:
    """The answer of the example that apexflow takes for the nearest, among all that the systems get."""
    pool = gather(tasks.known(), [], None, sys.maxsize)
    examples = retrievals(pool, sys.maxsize, by_answer=True, embedder=EMBEDDER)[0]
    return Guess(lambda task, _: examples.choose(task.text, embed)[-1].output, "the nearest example's answer")


@dataclass
class Watched(Steps):
    """Knows the working profile as soon as it changes, since the budget can end inside a tick."""

    working: str | None = None
    _has_winner: bool = False

    def run(self, label: str, step: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        outcome = step(*given, **named)
        if isinstance(outcome, Combined):
            self._has_winner, self.working = False, outcome.working
        # With one domain, a tick's first winner is applied as it is.
        elif isinstance(outcome, Attempt) and outcome.verdict is Verdict.ADOPT and not self._has_winner:
            self._has_winner, self.working = True, outcome.candidate
        return outcome


def loop(
    tasks: TaskSet,
    budget: Budget,
    *,
    live: bool = False,
    slots: Sequence[str] = DEFAULTS.slots,
    embedder: str = "",
) -> Guess:
    """Ticks until the budget is spent. A gain is claimed only for a profile that was released."""
    budget.is_strict, steps, claims = True, Watched(), {}
    with tempfile.TemporaryDirectory() as folder:
        run = _run(tasks, budget, Store(folder), slots, embedder)
        span, released = run.planner.open_range(MOST_TICKS), None
        with suppress(OutOfBudget):
            for number in span.numbers:
                if isinstance(tick := run_tick(run, span, number, steps), Stop):
                    break
                release = run.store.release("live")
                if tick.release:
                    released = release.profile
                    claims[released] = max(claims.values(), default=0) + release.gain.points
                steps.working = release.profile if tick.gate is Decision.DEMOTE else tick.working
        if (held := released if live else steps.working) is None:
            return start(tasks, budget)
        profile = run.store.profile(held)
    return Guess(answering(tasks, profile), _change(profile), claims.get(held))


def as_advised(tasks: TaskSet, budget: Budget, *, live: bool = False) -> Guess:
    """With an embedder and more tasks to train on. If the calls pay for one slot only, it is the examples."""
    slots = DEFAULTS.slots if _slots_paid_for(tasks) > 1 else ("examples",)
    return loop(tasks.resplit(), budget, live=live, slots=slots, embedder=EMBEDDER)


def without_exam(tasks: TaskSet, budget: Budget) -> Guess:
    """As a peer works: every task and call goes to the search, and so nothing can be released."""
    return loop(tasks.as_for_peers(), budget, embedder=EMBEDDER)


def _slots_paid_for(tasks: TaskSet) -> int:
    return tasks.source.calls // (2 * LEAST_CALLS)


def answering(tasks: TaskSet, profile: Profile) -> Answer:
    def answer(task: Task, model: Model) -> str:
        with tempfile.TemporaryDirectory() as folder, suppress(RunFailed):
            meter = Meter(Cache(Path(folder)), "test", sys.maxsize)
            return _agent(tasks, model).run(profile, task, 0, meter).output
        return ""

    return answer


def _agent(tasks: TaskSet, model: Model) -> BuiltinAgent:
    return BuiltinAgent(model, tasks.source.max_tokens, temperature=0)


def _run(tasks: TaskSet, budget: Budget, store: Store, slots: Sequence[str], embedder: str) -> Run:
    """As many slots in a tick as the calls pay for, up to the default."""
    calls = tasks.source.calls
    targets = min(DEFAULTS.top_k, len(slots), _slots_paid_for(tasks))
    settings = Settings(
        loop=LoopSettings(budget=calls, top_k=targets, slots=slots, seed=tasks.seed, embedder=embedder)
    )
    own, agent = Texts(tasks.source.prompt), _agent(tasks, budget.agent)
    return Run(store, settings, own, [tasks.domain], tuple(slots), agent, NumberSlots(store), budget.writer)


def _change(profile: Profile) -> str:
    counts = Counter(noun for noun, _ in profile.entries())
    parts = [f"{count} {noun}" + "s" * (count > 1) for noun, count in counts.items()]
    parts += [f"examples: {profile.examples}"] * (profile.examples != Examples())
    parts += [" → ".join(map("/".join, profile.topology.stages))] * (profile.topology != Topology())
    return "; ".join(parts) or "none"
