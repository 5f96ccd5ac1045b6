"""A simulation: how often does the loop release, with and without a true gain?

    python -m benchmarks.releases [RUNS] [SEED]

The agent is simulated. Each decision is made by the product's own code, in the order of a tick: the screen,
fresh validation, the red team's check for harm, the exam, and the error budget.
"""

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from apexflow.core.records import Status, Verdict
from apexflow.core.stats.exam import is_exhausted, look_level, run_exam
from apexflow.core.stats.pairs import Pair, pair, score_interval
from apexflow.core.stats.screen import LOOK_FROM, SETTLED_FROM, check_harm, screen, weigh

TRAIN, VALIDATION, EXAM = range(180), range(180, 300), range(300, 600)
CHECK_SAMPLE = 40
REDRAWN = 0.2
GRADED_SPREAD = 4


@dataclass(frozen=True)
class Simulated:
    """A profile. `luck` is for an agent that gives a task the same result every time."""

    chance: float
    luck: tuple[float, ...] = ()


@dataclass
class Agent:
    kind: str
    draw: random.Random

    def first(self, chance: float) -> Simulated:
        return Simulated(chance, tuple(self.draw.random() for _ in range(600 * (self.kind == "correlated"))))

    def changed(self, parent: Simulated, points: float) -> Simulated:
        luck = tuple(self.draw.random() if self.draw.random() < REDRAWN else each for each in parent.luck)
        return Simulated(min(parent.chance + points / 100, 0.99), luck)

    def score(self, profile: Simulated, task: int) -> float:
        if self.kind == "graded":
            chance = profile.chance
            return round(self.draw.betavariate(GRADED_SPREAD * chance, GRADED_SPREAD * (1 - chance)), 1)
        return float((profile.luck[task] if profile.luck else self.draw.random()) < profile.chance)

    def pairs(self, before: Simulated, after: Simulated, tasks: range) -> Iterator[Pair]:
        for task in self.draw.sample(tasks, len(tasks)) if before.luck else tasks:
            yield _pair(self.score(before, task), self.score(after, task))


@lru_cache
def _pair(before: float, after: float) -> Pair:
    return pair([before], [after])


@dataclass
class Outcome:
    released: bool = False
    exam_shares: list[float] = field(default_factory=list)


def loop(agent: Agent, start: Simulated, effects: list[float]) -> Outcome:
    outcome, live, working = Outcome(), start, start
    k, unjudged = 1, False
    for effect in effects:
        if is_exhausted(len(EXAM), k):
            break
        candidate = agent.changed(working, effect)
        if screen(agent.pairs(working, candidate, VALIDATION)).verdict() is Verdict.ADOPT:
            working, unjudged = candidate, True
        if not unjudged:
            continue
        fresh = weigh(agent.pairs(live, working, VALIDATION))
        ready = fresh.verdict(LOOK_FROM) is Verdict.ADOPT
        unjudged = not ready and sum(each.worst for each in fresh.pairs) > 0
        vetoed = ready and check_harm(agent.pairs(live, working, TRAIN[:CHECK_SAMPLE])).shows_harm
        if vetoed or fresh.best <= -SETTLED_FROM:
            working = live
        elif ready:
            hint = [each.worst for each in fresh.pairs]
            result = run_exam(agent.pairs(live, working, EXAM), {"": len(EXAM)}, look_level(k), hint)
            outcome.exam_shares.append(len(result.pairs) / len(EXAM))
            k += 1
            if result.status is Status.PASSED:
                outcome.released, live, k = True, working, 1
            elif result.status is Status.DEMOTED:
                working = live
    return outcome


def keep_the_higher_mean(agent: Agent, start: Simulated, effects: list[float]) -> Outcome:
    """It holds no tasks back, so it uses the exam's too."""

    def mean(profile: Simulated) -> float:
        return fmean(agent.score(profile, task) for task in range(VALIDATION.start, EXAM.stop))

    first = mean(start)
    return Outcome(released=any(mean(agent.changed(start, effect)) > first for effect in effects))


ROWS = {
    "none, 40 attempts": (0.5, [0.0] * 40),
    "none, 600 attempts": (0.5, [0.0] * 600),
    "one of +10 among 10": (0.5, [10.0] + [0.0] * 9),
    "one of +15 among 10": (0.5, [15.0] + [0.0] * 9),
    "one of +20 among 10": (0.5, [20.0] + [0.0] * 9),
    "twenty of +3 among 40": (0.3, [3.0] * 20 + [0.0] * 20),
}


def simulate(policy, kind: str, row: str, runs: int, seed: int) -> list[Outcome]:
    chance, effects = ROWS[row]
    agents = (Agent(kind, random.Random(f"{seed} {kind} {row} {run}")) for run in range(runs))
    return [policy(each, each.first(chance), each.draw.sample(effects, len(effects))) for each in agents]


def share(outcomes: list[Outcome]) -> str:
    released = fmean(each.released for each in outcomes)
    low, high = score_interval(released, len(outcomes))
    return f"{released:.1%} ({low:.1%} to {high:.1%})"


def main(runs: int = 1000, seed: int = 2026) -> None:
    print("| Results | True effect | Runs that release | Exam used by a look | Keep the higher mean |")
    print("|---|---|---|---|---|")
    for kind in ("coin flips", "graded", "correlated"):
        for row in ROWS:
            count = runs if kind == "coin flips" else runs // 5
            ours, peer = (simulate(policy, kind, row, count, seed) for policy in (loop, keep_the_higher_mean))
            used = fmean(each for outcome in ours for each in outcome.exam_shares)
            released = fmean(each.released for each in peer)
            print(f"| {kind} | {row} | {share(ours)} | {used:.0%} | {released:.0%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
