"""The training tasks that a release fixed and broke, from the runs that the search happened to make."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from apexflow.core.records import Release
from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW
from apexflow.report.html.sealed import Sealed
from apexflow.report.views import query_rows
from apexflow.store.store import Store

FEW = 20
Runs = list[tuple[float, str]]
"""A score and an output for each."""


@dataclass(frozen=True)
class Shift:
    task: Task
    before: str
    after: str


@dataclass(frozen=True)
class Shifts:
    both: int
    """How many training tasks were run with the release and with the one before it."""
    fixed: list[Shift]
    broke: list[Shift]

    @property
    def few(self) -> bool:
        return self.both < FEW


class TrainingRuns:
    def __init__(self, store: Store, sealed: Sealed) -> None:
        self._tasks = sealed.train
        self._runs: dict[tuple[str, str], dict[tuple[str, str], Runs]] = defaultdict(
            lambda: defaultdict(list)
        )
        agents = {
            commit.events.tick.number: commit.state.baseline.agent
            for commit in store.commits()
            if commit.events.tick and commit.state.baseline
        }
        query = """SELECT tick, profile, domain, task_id, score, coalesce(output, '') AS output
            FROM evaluations
            WHERE split = 'train' AND score IS NOT NULL AND profile IN (SELECT profile FROM releases)
            ORDER BY tick, stage, seed"""
        for row in query_rows(store, query).to_pylist():
            if row["tick"] in agents and (task := (row["domain"], row["task_id"])) in self._tasks:
                self._runs[agents[row["tick"]], row["profile"]][task].append((row["score"], row["output"]))

    def shifts(self, base: Release, release: Release) -> Shifts:
        """Only runs of the release's own agent count, for both."""
        old, new = (self._runs[release.agent, each.profile] for each in (base, release))
        both = sorted(old.keys() & new.keys())
        moved: dict[bool, list[Shift]] = {True: [], False: []}
        for key in both:
            if (passes := _passes(new[key])) != _passes(old[key]):
                moved[passes].append(Shift(self._tasks[key], _typical(old[key]), _typical(new[key])))
        return Shifts(len(both), fixed=moved[True], broke=moved[False])


def _passes(runs: Runs) -> bool:
    return fmean(score for score, _ in runs) >= FAILURE_BELOW


def _typical(runs: Runs) -> str:
    return (max if _passes(runs) else min)(runs)[1]
