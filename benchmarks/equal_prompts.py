"""A simulation: how often `apexflow compare` calls two equally good prompts different."""

import random
import sys

from apexflow.core.stats.difference import Difference, difference
from apexflow.core.stats.pairs import Pair
from benchmarks.intervals import with_interval

AGENTS = {
    "coin flips": lambda draw: float(draw.random() < 0.5),
    "mostly right": lambda draw: float(draw.random() < 0.9),
    "graded": lambda draw: draw.random(),
}


def called_different(agent: str, tasks: int, domains: int, runs: int) -> float:
    draw, score = random.Random(f"{agent} {tasks} {domains}"), AGENTS[agent]

    def one_task(at: int) -> Pair:
        before, after = score(draw), score(draw)
        return Pair(after - before, after - before, before, after, str(at % domains))

    verdicts = (difference([*map(one_task, range(tasks))]) for _ in range(runs))
    return sum(each is not Difference.UNCLEAR for each in verdicts) / runs


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 3000
    for agent in AGENTS:
        for tasks in (10, 30, 100):
            for domains in (1, 3):
                rate = called_different(agent, tasks, domains, runs)
                print(f"{agent}, {tasks} tasks in {domains}: {with_interval(rate, runs, '.1%')}")
