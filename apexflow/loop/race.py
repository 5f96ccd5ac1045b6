"""Candidates race on training tasks, so that weak ones are dropped early.

The race is a pure function of the scores that it observes, so a recorded one can be replayed with other
values of the two search slots.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from pydantic import Field

from apexflow.core.trace import FAILURE_BELOW
from apexflow.core.values import Value

Observe = Callable[[int, Sequence[int]], Sequence[float | None] | None]
"""A candidate's scores on some tasks, both by position. None when that cannot be paid for."""
STEP = 4


class Selection(Value):
    """Which candidate runs next."""

    explore: float = Field(0.6, ge=0, le=2)
    """The bonus for having been little tried."""
    order: float = Field(0.05, ge=0, le=0.5)
    """The head start of the proposer's first candidate over its last."""


class TaskSampler(Value):
    """Which training task it runs next."""

    failed: float = Field(0.6, ge=0.1, le=0.9)
    """The share of its tasks that are ones the parent failed."""
    disputed: float = Field(0.5, ge=0, le=1)
    """The preference for tasks on which other candidates differed from the parent, over those they shared."""


class RaceRecord(Value):
    """A race as it was observed. A missing result is left out."""

    parent: tuple[float, ...]
    prices: tuple[float, ...]
    scores: tuple[dict[int, float], ...]


class Race:
    def __init__(
        self, parent: Sequence[float], prices: Sequence[float], selection: Selection, sampler: TaskSampler
    ) -> None:
        self.parent, self.prices, self.selection, self.sampler = parent, prices, selection, sampler
        self.scores: list[dict[int, float]] = [{} for _ in prices]
        self._missing: set[tuple[int, int]] = set()
        self._failed = {task for task, score in enumerate(parent) if score < FAILURE_BELOW}

    def steps(self, observe: Observe, step: int = STEP) -> Iterator[int]:
        """Yields the leader after each step, until the most promising candidate has run every task."""
        running = list(range(len(self.scores)))
        while running:
            candidate = max(running, key=self._promise)
            if not (tasks := self._next_tasks(candidate, step)):
                return
            if (scores := observe(candidate, tasks)) is None:
                running.remove(candidate)
                continue
            # A missing result counts against the candidate here; no verdict is drawn from a race.
            self.scores[candidate] |= {task: score or 0.0 for task, score in zip(tasks, scores, strict=True)}
            self._missing |= {(candidate, t) for t, score in zip(tasks, scores, strict=True) if score is None}
            yield self.leader()

    def leader(self) -> int:
        """The best estimate, shrunk towards no gain for a candidate that has been little tried."""

        def merit(candidate: int) -> float:
            seen = len(self.scores[candidate])
            shrunk = self.lead(candidate) * seen / (seen + 2 * STEP)
            return shrunk - self.prices[candidate] + self._head_start(candidate) / 10

        return max(
            range(len(self.scores)), key=lambda candidate: (bool(self.scores[candidate]), merit(candidate))
        )

    def lead(self, candidate: int) -> float:
        """The mean gain over the parent. Failed and passed tasks weigh as they occur, not as sampled."""
        total = 0.0
        for stratum in (self._failed, set(range(len(self.parent))) - self._failed):
            leads = [score - self.parent[t] for t, score in self.scores[candidate].items() if t in stratum]
            total += fmean(leads) * len(stratum) / len(self.parent) if leads else 0.0
        return total

    def record(self) -> RaceRecord:
        observed = tuple(
            {task: score for task, score in scores.items() if (candidate, task) not in self._missing}
            for candidate, scores in enumerate(self.scores)
        )
        return RaceRecord(parent=tuple(self.parent), prices=tuple(self.prices), scores=observed)

    def _head_start(self, candidate: int) -> float:
        return -self.selection.order * candidate / len(self.scores)

    def _promise(self, candidate: int) -> tuple[bool, float]:
        """An upper confidence bound. Every candidate runs once before any runs twice."""
        seen = len(self.scores[candidate])
        bonus = self.selection.explore / math.sqrt(seen or 1)
        return not seen, self.lead(candidate) - self.prices[candidate] + bonus + self._head_start(candidate)

    def _next_tasks(self, candidate: int, count: int) -> list[int]:
        had = list(self.scores[candidate])
        waiting = sorted((task for task in range(len(self.parent)) if task not in had), key=self._place)
        for _ in range(min(count, len(waiting))):
            wants_failed = sum(task in self._failed for task in had) + 0.5 < self.sampler.failed * (
                len(had) + 1
            )
            had.append(next((task for task in waiting if (task in self._failed) == wants_failed), waiting[0]))
            waiting.remove(had[-1])
        return had[len(self.scores[candidate]) :]

    def _place(self, task: int) -> float:
        """Tasks keep their order, so that candidates are compared on the same ones, unless others' results
        say that a task tells candidates apart, or that it does not."""
        moved = [abs(scores[task] - self.parent[task]) for scores in self.scores if task in scores]
        return task / len(self.parent) - self.sampler.disputed * (sum(moved) + 0.5) / (len(moved) + 1)
