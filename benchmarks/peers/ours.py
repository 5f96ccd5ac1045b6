"""apexflow, the paper's method, and the baselines."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from apexflow import Store
from apexflow.core.evidence import Method
from apexflow.core.examples import Examples
from apexflow.core.profile import Profile
from apexflow.core.records import Attempt, Verdict
from apexflow.core.settings import Settings
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.similarity import Index, highest
from apexflow.core.stats.gate import Decision
from apexflow.core.task import Task
from apexflow.core.texts import Texts
from apexflow.core.topology import Topology
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import input_hash
from apexflow.evaluation.agents.builtin import BuiltinAgent
from apexflow.evaluation.meter import Meter
from apexflow.loop import cycle
from apexflow.loop.budget import LEAST_CALLS
from apexflow.loop.combine import Combined
from apexflow.loop.plan import Stop
from apexflow.loop.run import Run
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_tick
from apexflow.slots.examples.choosing import gather
from apexflow.slots.health import health_of
from apexflow.store.cache import Cache
from apexflow.tuning.slots import NumberSlots
from benchmarks.peers.counting import Answer, Counted, Guess, OutOfCalls
from benchmarks.peers.sets import TaskSet

DEFAULT_SLOTS = LoopSettings().slots
MOST_TICKS = 8
PAPER_TRACES = 114


def start(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    yield Guess(answering(tasks, Profile(prompt=tasks.source.prompt)))


def nearest(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """The answer of the most similar task, among all that the systems get."""
    known = tasks.known()
    index = Index([task.text for task in known])
    yield Guess(lambda task, _: known[highest(index.similarities(task.text), 1)[0]].answer, change="no model")


def nearest_answer(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """Our own nearness by answer, to show how much of our score needs no model."""
    pool = gather(tasks.known(), [], None, LoopSettings().prompt_tokens)
    examples = Examples(pool=tuple(pool), nearest=1, by_answer=True)
    yield Guess(lambda task, _: examples.choose(task.text)[-1].output, change="no model")


@dataclass
class Watched(Steps):
    """Tells of the working profile as soon as it changes, which is before its tick ends."""

    adopted: Callable[[str], None]
    _has_winner: bool = False

    def run(self, label, step, /, *given, **named):
        outcome = step(*given, **named)
        if isinstance(outcome, Combined):
            self._has_winner = False
            self.adopted(outcome.working)
        # With one domain, a tick's first winner is applied as it is.
        elif isinstance(outcome, Attempt) and outcome.verdict is Verdict.ADOPT and not self._has_winner:
            self._has_winner = True
            self.adopted(outcome.candidate)
        return outcome


def loop(
    tasks: TaskSet, model: Counted, *, live: bool = False, slots: Sequence[str] = DEFAULT_SLOTS
) -> Iterator[Guess]:
    """Ticks until the calls are spent. A gain is claimed only for a profile that was released."""
    model.limit = tasks.source.calls
    held, claims, guesses = [Profile(prompt=tasks.source.prompt).id], {}, list(start(tasks, model))

    def hold(profile: str) -> None:
        if profile != held[-1] or claims.get(profile) != guesses[-1].claim:
            held.append(profile)
            guesses.append(_guess(tasks, model, run.store.profile(profile), claims.get(profile)))

    with _run(tasks, model, slots) as run, suppress(OutOfCalls):
        steps = Steps() if live else Watched(hold)
        span = run.planner.open_range(MOST_TICKS)
        for number in span.numbers:
            if isinstance(tick := run_tick(run, span, number, steps), Stop):
                break
            release = run.store.release("live")
            if tick.release:
                claims[release.profile] = max(claims.values(), default=0) + release.gain.points
            hold(release.profile if live or tick.gate is Decision.DEMOTE else tick.working)
    yield from guesses


def alone(tasks: TaskSet, model: Counted, slot: str) -> Iterator[Guess]:
    """Half of the calls, which gives its attempts as many as they have beside another slot."""
    return loop(
        replace(tasks, source=replace(tasks.source, calls=tasks.source.calls // 2)), model, slots=[slot]
    )


def paper(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """One cycle, on runs of the starting prompt, each with its lesson. As in the paper, its graph counts
    towards H and is not run."""
    yield (first := next(start(tasks, model)))
    sample = tasks.domain.train[: min(PAPER_TRACES, tasks.source.calls // 4)]
    with _run(tasks, model, DEFAULT_SLOTS) as run:
        run.store.traces.add([_trace(tasks, task, first.answer(task, model)) for task in sample])
        opened = cycle.Cycle(run.store, run.settings, run.own, Method.PAPER, run.holdout, model)
        report = cycle.run_cycle(opened, Steps())
        made = run.store.profile(run.store.release(report.release).profile)
    yield replace(_guess(tasks, model, made.with_value("topology", Topology()), None), health=health_of(made))


def answering(tasks: TaskSet, profile: Profile) -> Answer:
    def answer(task: Task, model: Counted) -> str:
        with tempfile.TemporaryDirectory() as folder:
            meter = Meter(Cache(Path(folder)), "test", sys.maxsize)
            return _agent(tasks, model).run(profile, task, 0, meter).output

    return answer


def _agent(tasks: TaskSet, model: Counted) -> BuiltinAgent:
    return BuiltinAgent(model, tasks.source.max_tokens, temperature=0)


@contextmanager
def _run(tasks: TaskSet, model: Counted, slots: Sequence[str]) -> Iterator[Run]:
    """Under a cap that is below the least budget of a tick, the tick is cut off."""
    targets = min(LoopSettings().top_k, len(slots))
    budget = max(tasks.source.calls, 2 * LEAST_CALLS * targets)
    settings = Settings(loop=LoopSettings(budget=budget, top_k=targets, slots=slots, seed=tasks.seed))
    with tempfile.TemporaryDirectory() as folder:
        store, agent = Store(folder), _agent(tasks, model)
        yield Run(
            store,
            settings,
            Texts(tasks.source.prompt),
            [tasks.domain],
            tuple(slots),
            agent,
            NumberSlots(store),
            model,
        )


def _guess(tasks: TaskSet, model: Counted, profile: Profile, claim: float | None) -> Guess:
    counts = Counter(noun for noun, _ in profile.entries())
    parts = [f"{count} {noun}" + "s" * (count > 1) for noun, count in counts.items()]
    parts += [f"examples: {profile.examples}"] * (profile.examples != Examples())
    parts += [" → ".join(map("/".join, profile.topology.stages))] * (profile.topology != Topology())
    change = "; ".join(parts)
    return Guess(answering(tasks, profile), model.calls, claim, change or "none", health_of(profile))


def _trace(tasks: TaskSet, task: Task, output: str) -> Trace:
    score = tasks.score(task, output)
    lesson = f"Wrong: the answer was {task.answer}" if score < FAILURE_BELOW else "It answered as asked."
    return Trace(
        id=task.id, task=task.text, input_hash=input_hash(task.text), actions=output, lesson=lesson,
        output=output, outcome=score,
    )  # fmt: skip
