"""apexflow, the paper's method, and the two baselines."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from apexflow import Store
from apexflow.agents.builtin import BuiltinAgent
from apexflow.agents.meter import Meter
from apexflow.domains.task import Task
from apexflow.layers import cycle
from apexflow.layers.health import health_of
from apexflow.layers.method import Method
from apexflow.loop.improve import run_tick
from apexflow.loop.plan import Stop, open_span
from apexflow.loop.run import Run
from apexflow.profiles.profile import AGENT_SLOTS, Profile
from apexflow.profiles.similarity import Index
from apexflow.settings import Settings
from apexflow.settings.loop import LoopSettings
from apexflow.store.cache import Cache
from apexflow.traces.trace import FAILURE_BELOW, Trace
from apexflow.values import input_hash
from benchmarks.peers.counting import Answer, Counted, Guess, OutOfCalls
from benchmarks.peers.sets import TaskSet

DEFAULT_SLOTS = LoopSettings().slots
MOST_TICKS = 8
PAPER_TRACES = 114


def start(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    yield Guess(answering(tasks, Profile(prompt=tasks.source.prompt)))


def nearest(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """The answer of the most similar task, among all that the systems get."""
    known = [task for _, split in tasks.domain.splits() for task in split]
    index = Index([task.text for task in known])
    yield Guess(lambda task, _: known[index.nearest(task.text, 1)[0]].answer, change="no model")


def loop(
    tasks: TaskSet, model: Counted, *, live: bool = False, slots: Sequence[str] = DEFAULT_SLOTS
) -> Iterator[Guess]:
    """Ticks until the calls are spent. A tick that they do not cover counts for nothing."""
    model.limit = tasks.source.calls
    yield from start(tasks, model)
    with _run(tasks, model, slots) as run, suppress(OutOfCalls):
        span, claim = open_span(run, MOST_TICKS), None
        for number in span.numbers:
            if isinstance(tick := run_tick(run, span, number), Stop):
                return
            release = run.store.release("live")
            if tick.release:
                claim = (claim or 0) + release.gain.points
            profile = run.store.profile(release.profile if live else tick.working)
            yield _guess(tasks, model, profile, claim if profile.id == release.profile else None)


def paper(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """One cycle, on as many traces as the paper had: runs of the starting prompt, each with its lesson."""
    answer = answering(tasks, Profile(prompt=tasks.source.prompt))
    with _run(tasks, model, AGENT_SLOTS) as run:
        run.store.traces.add([_trace(tasks, t, answer(t, model)) for t in tasks.domain.train[:PAPER_TRACES]])
        opened = cycle.Cycle(run.store, run.settings, run.prompt, Method.PAPER, run.seal, model)
        pin = cycle.pin_traces(opened)
        layers = (cycle.mine_rules, cycle.distil_principles, cycle.choose_examples, cycle.evolve_graph)
        report = cycle.assemble(opened, pin, *(layer(opened, pin) for layer in layers))
        yield _guess(tasks, model, run.store.profile(run.store.release(report.release).profile), None)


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
    settings = Settings(loop=LoopSettings(budget=tasks.source.calls, slots=slots, seed=tasks.seed))
    with tempfile.TemporaryDirectory() as folder:
        agent = _agent(tasks, model)
        yield Run(Store(folder), settings, tasks.source.prompt, [tasks.domain], tuple(slots), agent, model)


def _guess(tasks: TaskSet, model: Counted, profile: Profile, claim: float | None) -> Guess:
    bare = Profile(prompt=profile.prompt)
    change = ", ".join(slot for slot in AGENT_SLOTS if profile.value(slot) != bare.value(slot))
    return Guess(answering(tasks, profile), model.calls, claim, change or "none", health_of(profile))


def _trace(tasks: TaskSet, task: Task, output: str) -> Trace:
    score = tasks.score(task, output)
    lesson = f"Wrong: the answer was {task.answer}" if score < FAILURE_BELOW else "It answered as asked."
    return Trace(
        id=task.id, task=task.text, input_hash=input_hash(task.text), actions=output, lesson=lesson,
        output=output, outcome=score,
    )  # fmt: skip
