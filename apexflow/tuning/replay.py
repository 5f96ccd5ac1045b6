"""Recorded races as problems: how soon would other values of the search slots have found a good candidate?"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations
from statistics import fmean

from apexflow.core.records import Numbers
from apexflow.core.trace import FAILURE_BELOW
from apexflow.loop.race import STEP, Race, RaceRecord, Selection, TaskSampler
from apexflow.loop.snapshot import recent
from apexflow.store.store import Store
from apexflow.tuning.problems import Bench, Problem

NAME = "searches"
RESULTS_IN_A_CALL = 100
TICKS = 30
FEWEST_TASKS = 3
FEWEST_SEARCHES = 2
"""For training, and as many for validation."""


@dataclass(frozen=True)
class Replay:
    """The part of a race in which every candidate ran every task, so that no result has to be guessed."""

    key: str
    tick: int
    parent: Sequence[float]
    prices: Sequence[float]
    scores: Sequence[Sequence[float]]
    """With each lead over the parent weighted, so that the block stands for all of the race's tasks."""
    step: int

    @property
    def merits(self) -> list[float]:
        return [fmean(row) - price for row, price in zip(self.scores, self.prices, strict=True)]

    @property
    def results(self) -> int:
        """Two thirds of all: with every result seen, any search finds the same candidate."""
        return 2 * len(self.scores) * len(self.parent) // 3

    def score(self, numbers: Mapping[str, Numbers], seed: int) -> float:
        """The merit of the race's leader, averaged over the results seen. The seed orders the tasks."""
        order = random.Random(f"{self.key} {seed}").sample(range(len(self.parent)), len(self.parent))
        race = Race(
            [self.parent[task] for task in order],
            self.prices,
            Selection(**numbers.get("selection", {})),
            TaskSampler(**numbers.get("task_sampler", {})),
        )
        leaders = [0]

        def observe(candidate: int, tasks: Sequence[int]) -> list[float] | None:
            affordable = len(leaders) + len(tasks) <= self.results + 1
            return [self.scores[candidate][order[task]] for task in tasks] if affordable else None

        for leader in race.steps(observe, self.step):
            seen = sum(map(len, race.scores))
            leaders += [leaders[-1]] * (seen - len(leaders)) + [leader]
        merits = self.merits
        return fmean(merits[leaders[min(seen, len(leaders) - 1)]] for seen in range(1, self.results + 1))

    def problem(self, slot: str, numbers: Mapping[str, Numbers]) -> Problem:
        """For one slot, with the other as it is in `numbers`."""
        return Problem(self.key, partial(self._with, numbers, slot), self.results / RESULTS_IN_A_CALL)

    def _with(self, numbers: Mapping[str, Numbers], slot: str, value: Numbers, seed: int) -> float:
        return self.score({**numbers, slot: value}, seed)


def replay_of(key: str, tick: int, search: RaceRecord) -> Replay | None:
    """The largest block of the race that has no gap. None if it is too small, or its candidates all tie."""
    ran = [set(scores) for scores in search.scores]
    most_run = sorted(ran, key=len, reverse=True)
    groups = chain(combinations(ran, 2), (most_run[:count] for count in range(3, len(ran) + 1)))
    blocks = [
        ([at for at, own in enumerate(ran) if tasks <= own], sorted(tasks))
        for tasks in (set.intersection(*group) for group in groups)
        if len(tasks) >= FEWEST_TASKS
    ]
    if not blocks:
        return None
    candidates, tasks = max(blocks, key=lambda block: len(block[0]) * len(block[1]))
    replay = Replay(
        key,
        tick,
        [search.parent[task] for task in tasks],
        [search.prices[at] for at in candidates],
        [_weighted(search.scores[at], search.parent, tasks) for at in candidates],
        step=max(1, round(STEP * len(tasks) / len(search.parent))),
    )
    return replay if len(set(replay.merits)) > 1 else None


def _weighted(scores: Mapping[int, float], parent: Sequence[float], tasks: Sequence[int]) -> list[float]:
    """Post-stratified: failed and passed tasks weigh as they occur, as they do in the race itself.

    The sampler favours failed tasks. Unweighted, a block would hide what a candidate breaks, and so would
    favour whichever sampler recorded it.
    """
    failed = [score < FAILURE_BELOW for score in parent]
    occur, sampled = Counter(failed), Counter(failed[task] for task in tasks)
    weight = {kind: occur[kind] * len(tasks) / (count * len(parent)) for kind, count in sampled.items()}
    return [parent[task] + weight[failed[task]] * (scores[task] - parent[task]) for task in tasks]


def replays(store: Store) -> list[Replay]:
    """Of the last ticks, oldest first."""
    first = {a.search: a.tick for a in reversed(recent(store, TICKS).attempts) if a.search}
    found = (replay_of(key, tick, store.get(RaceRecord, key)) for key, tick in reversed(first.items()))
    return [replay for replay in found if replay]


def replay_bench(found: Sequence[Replay], slot: str, numbers: Mapping[str, Numbers]) -> Bench | None:
    """A search's hash fixes its split, so none that shaped a value ever validates one. None if too few."""
    train, validation = (
        [replay.problem(slot, numbers) for replay in found if int(replay.key, 16) % 2 == half]
        for half in (0, 1)
    )
    enough = min(len(train), len(validation)) >= FEWEST_SEARCHES
    return Bench(NAME, train, validation, replayed=True) if enough else None
