"""A simulation: how often does the loop release, with and without a true gain?

    python -m benchmarks.releases [--seed N] [--scale SHARE] [ROW...]

The agent and the writer are simulated. All else is the product's own tick, with its default settings, from
splitting the tasks to the release. Only its record is kept in memory, and its results are not written down.
"""

import argparse
import math
import random
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist, fmean
from typing import Protocol
from unittest.mock import patch

from apexflow.core.profile import Profile
from apexflow.core.records import Look
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.core.texts import Texts
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.meter import Charges, Meter
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.evaluation.splits import split_domains
from apexflow.loop.plan import Stop
from apexflow.loop.run import Run
from apexflow.loop.runner import Runner
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_tick
from apexflow.tuning.slots import NumberSlots
from benchmarks.intervals import mean_with_interval, with_interval
from benchmarks.memory_store import MemoryStore

Outcome = tuple[bool, int]
LoopOutcome = tuple[bool, int, float]
RESULTS = [Result(output="", score=score) for score in (0, 1)]
REDRAWN = 0.2
SPELL, BAD_SHARE, BAD_LOSS = 20, 0.3, 0.8
"""Bad spells last 20 calls on average, fill three tenths of the time, and spoil four answers in five."""
COPIES = 3
ARRIVALS = 10
"""Tasks that arrive over time start as half of all, and the rest come in this many lots."""
NIGHT = 10
"""The rival's attempts in one run."""


class HasRuns(Protocol):
    @property
    def runs(self) -> int: ...


@dataclass(frozen=True)
class Row:
    runs: int
    attempts: int
    points: float = 0
    tasks: int = 600
    alike: bool = False
    hazards: bool = False
    """Bad spells, near-copies and tasks that arrive over time, all at once."""


ROWS = {
    "none, 40 attempts": Row(150, 40),
    "none, 40 attempts, hazards": Row(150, 40, hazards=True),
    "none, 600 attempts": Row(40, 600),
    "none, 600 attempts, hazards": Row(40, 600, hazards=True),
    "+10": Row(200, 10, 10),
    "+10, alike": Row(200, 10, 10, alike=True),
    "+5": Row(50, 10, 5),
    "+10, 300 tasks": Row(50, 10, 10, 300),
    "+10, 100 tasks": Row(50, 10, 10, 100),
}


class Agent:
    """Right half of the time, and `row.points` more often with the one rule that helps."""

    def __init__(self, row: Row, seed: int) -> None:
        self.row, self.seed, self.draw = row, seed, random.Random(seed)
        self.rules = [f"Rule {n}." for n in range(row.attempts)]
        self.good, self.is_bad, self.calls, self.lucks, self.held = (
            self.draw.choice(self.rules),
            False,
            0,
            {},
            {},
        )

    def tasks(self) -> list[Task]:
        def word() -> str:
            return "".join(self.draw.choices("abcdefghijklmnopqrstuvwxyz", k=7))

        copies = COPIES if self.row.hazards else 1
        questions = [f"{word()} {word()} {word()} for order" for _ in range(self.row.tasks // copies)]
        tasks = [
            Task(id=f"{n}-{copy}", input=f"{text} {self.draw.randrange(10**6)}", domain="main")
            for n, text in enumerate(questions)
            for copy in range(copies)
        ]
        return self.draw.sample(tasks, len(tasks))

    def score(self, rules: Sequence[str], task: Task) -> int:
        """With near-copies, half of the answers follow from the question alone, whatever its order number."""
        self.calls += 1
        is_steady = self.row.alike or (self.row.hazards and self.draw.random() < 0.5)
        luck = self.luck(rules, task.id.partition("-")[0]) if is_steady else self.draw.random()
        if self.row.hazards:
            ends = 1 / SPELL if self.is_bad else BAD_SHARE / (1 - BAD_SHARE) / SPELL
            self.is_bad ^= self.draw.random() < ends
        spoilt = self.is_bad and self.draw.random() < BAD_LOSS
        return int(luck < 0.5 + self.row.points / 100 * (self.good in rules) and not spoilt)

    def luck(self, rules: Sequence[str], question: str) -> float:
        """Each rule draws a fifth of the questions afresh."""
        for rule in (*reversed(rules), ""):
            if (key := (rule, question)) not in self.lucks:
                self.lucks[key] = self.draw.random() if not rule or self.draw.random() < REDRAWN else None
            if self.lucks[key] is not None:
                return self.lucks[key]
        raise AssertionError

    def most_calls(self, profile: Profile) -> int:
        return 1

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        if (rules := self.held.get(profile.id)) is None:
            rules = self.held[profile.id] = [entry.text for entry in profile.rules]
        meter.charge(Charges(paid=[self.calls]))
        return RESULTS[self.score(rules, task)]


def has_open_look(run: Run) -> Look | None:
    state = run.store.state()
    return run.exam.open_look(state, run.exam.allowance(state, state.retired))


def loop(row: Row, seed: int) -> LoopOutcome:
    """Whether it released, its calls, and the error budget that it spent. A tick makes one attempt.

    After the last attempt, one more tick runs, and then as many as it takes to finish a look.
    """
    agent, settings = Agent(row, seed), Settings(loop={"slots": ["rules"], "seed": seed})
    tasks, waiting, run, idle = agent.tasks(), agent.rules[::-1], None, 0
    with tempfile.TemporaryDirectory() as folder, patch.object(Runner, "record", lambda *_: {}):
        store = MemoryStore(folder)
        while waiting or (idle := idle + 1) == 1 or has_open_look(run):
            lots = (row.attempts - len(waiting)) * (ARRIVALS + 1) // row.attempts if row.hazards else ARRIVALS
            here = tasks[: len(tasks) * (ARRIVALS + min(lots, ARRIVALS)) // (2 * ARRIVALS)]
            if not run or len(here) != sum(len(part) for _, part in run.domains[0].splits()):
                domain = Domain(
                    "main", SCORERS["score"], *split_domains({"main": [here]}, store)["main"].tasks.values()
                )
                run = Run(store, settings, Texts("Answer."), [domain], ("rules",), agent, NumberSlots(store))
                run.propose = lambda request: [waiting.pop()] if waiting else []
            span = run.planner.open_range(1)
            if isinstance(tick := run_tick(run, span, span.first, Steps()), Stop):
                if len(here) == len(tasks):
                    break
                waiting.pop()
            elif tick.release:
                break
            store.cache.clear()
        looks = {each.look.seed: each.look.level for each in store.events() if each.look}
        return store.state().releases > 1, agent.calls, sum(looks.values())


def rival(row: Row, seed: int, attempts: int, repeats: int = 1) -> Outcome:
    """Keeps the best of `attempts` on one half of the tasks, then tests it once at 5% on the other half."""
    agent = Agent(row, seed)
    tasks = agent.tasks()
    validation, test = tasks[::2], tasks[1::2]

    def total(rules: Sequence[str], task: Task) -> int:
        return sum(agent.score(rules, task) for _ in range(repeats))

    for first in range(0, row.attempts, attempts):
        best = max(
            agent.rules[first : first + attempts], key=lambda rule: sum(total([rule], t) for t in validation)
        )
        leads = [total([best], task) - total([], task) for task in test]
        if sum(leads) > NormalDist().inv_cdf(0.95) * math.sqrt(sum(lead**2 for lead in leads)):
            return True, agent.calls
    return False, agent.calls


def one_run(row: Row, seed: int) -> tuple[LoopOutcome, Outcome, Outcome, Outcome]:
    once = rival(row, seed, row.attempts)
    nightly = rival(row, seed, NIGHT) if row.attempts > NIGHT else once
    return loop(row, seed), once, nightly, rival(row, seed, NIGHT, repeats=4)


def share(outcomes: Sequence[Outcome | LoopOutcome]) -> str:
    rate = with_interval(fmean(each[0] for each in outcomes), len(outcomes), ".1%")
    return f"{rate}; {round(fmean(each[1] for each in outcomes), -2):,.0f}"


def chosen_rows(rows: Mapping[str, HasRuns], seed: int) -> list[tuple[str, range]]:
    """The rows that the command line asks for, each by name with the seeds of its runs."""
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=list(rows))
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each row's runs")
    given = parser.parse_args()
    first = given.seed * 10**4
    return [(name, range(first, first + math.ceil(rows[name].runs * given.scale))) for name in given.rows]


def main() -> None:
    chosen = chosen_rows(ROWS, seed=2026)
    print("| True effect | Runs | apexflow | Budget spent | Rival, once | Nightly | Nightly, 4 runs a task |")
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for name, seeds in chosen:
            ours, *rivals = zip(*pool.map(partial(one_run, ROWS[name]), seeds), strict=True)
            spent = mean_with_interval([each[2] for each in ours], ".1%")
            cells = name, len(seeds), share(ours), spent, *map(share, rivals)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
