"""One system on one task set: its best guesses as the calls go by, scored on the test rows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from apexflow.core.model import Model
from apexflow.core.slot import SLOTS
from apexflow.core.values import Value
from apexflow.store.cache import Cache
from benchmarks.peers import ours, with_dspy, with_gepa
from benchmarks.peers.counting import Counted, Guess
from benchmarks.peers.sets import TaskSet

SYSTEMS: dict[str, Callable[[TaskSet, Counted], Iterator[Guess]]] = {
    "start": ours.start,
    "nearest": ours.nearest,
    "working": ours.loop,
    "live": partial(ours.loop, live=True),
    "dspy": with_dspy.optimise,
    "gepa": with_gepa.optimise,
    "paper": ours.paper,
    **{slot: partial(ours.alone, slot=slot) for slot in [slot.key for slot in SLOTS]},
    "layers": partial(ours.loop, slots=["harness", "principles", "topology"]),
    "no-model": ours.nearest_answer,
}
ABLATION = (*[slot.key for slot in SLOTS], "layers", "no-model")


def is_planned(tasks: str, system: str) -> bool:
    """Nearest neighbour needs labels, and the ablation is too slow for more than one set."""
    return tasks == "clinc" or system not in ("nearest", *ABLATION)


class Point(Value):
    calls: int
    scores: tuple[float, ...]


class Trial(Value):
    tasks: str
    system: str
    seed: int
    points: tuple[Point, ...]
    calls: int
    seconds: float
    """Of the model, in the search."""
    tokens: float
    """Sent for one test row, by the last guess."""
    claim: float | None
    change: str
    health: float | None


def trial(tasks: TaskSet, system: str, model: Model, cache: Cache) -> Trial:
    """Scores the start, the first guess, the last, and those held at each third of the calls."""
    guesses = list(SYSTEMS[system](tasks, search := Counted(model, cache)))
    thirds = ([g for g in guesses if g.calls <= tasks.source.calls * n / 3][-1:] for n in (1, 2))
    points = []
    for guess in sorted({*guesses[:2], *chain(*thirds), last := guesses[-1]}, key=guesses.index):
        test = Counted(model, cache)
        scores = [tasks.score(task, guess.answer(task, test)) for task in tasks.test]
        points.append(Point(calls=guess.calls, scores=scores))
    return Trial(
        tasks=tasks.domain.name,
        system=system,
        seed=tasks.seed,
        points=points,
        calls=search.calls,
        seconds=sum(search.seconds.values()),
        tokens=test.tokens / len(tasks.test),
        claim=last.claim,
        change=last.change,
        health=last.health,
    )
