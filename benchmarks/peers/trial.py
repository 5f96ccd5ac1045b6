"""One system on one task set: it searches, and what it then holds is scored once on the test rows."""

from collections.abc import Callable
from functools import partial

from apexflow.core.model import Model
from apexflow.core.values import Value
from apexflow.store.cache import Cache
from benchmarks.peers import ours, with_dspy, with_gepa
from benchmarks.peers.counting import Budget, Guess
from benchmarks.peers.sets import TaskSet

SYSTEMS: dict[str, Callable[[TaskSet, Budget], Guess]] = {
    "start": ours.start,
    "no-model": ours.no_model,
    "working": ours.as_advised,
    "live": partial(ours.as_advised, live=True),
    "defaults": ours.loop,
    "no-exam": ours.without_exam,
    "dspy": with_dspy.optimise,
    "gepa": with_gepa.optimise,
}


class Trial(Value):
    tasks: str
    system: str
    seed: int
    scores: tuple[float, ...]
    calls: int
    tokens: int
    """Read and written in the search, by the agent and the writer."""
    tokens_for_a_row: float
    claim: float | None
    change: str


def trial(tasks: TaskSet, system: str, agent: Model, writer: Model, cache: Cache) -> Trial:
    search, test = (Budget(agent, writer, cache, tasks.source.calls) for _ in range(2))
    guess = SYSTEMS[system](tasks, search)
    return Trial(
        tasks=tasks.domain.name,
        system=system,
        seed=tasks.seed,
        scores=[tasks.score(task, guess.answer(task, test.agent)) for task in tasks.test],
        calls=search.calls,
        tokens=search.tokens,
        tokens_for_a_row=test.tokens / len(tasks.test),
        claim=guess.claim,
        change=guess.change,
    )
