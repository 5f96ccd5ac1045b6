"""A simulation: how often is a release rolled back on its outcomes in production, and after how many traces?

python -m benchmarks.rollbacks [RUNS]
"""

import math
import random
import sys
from collections.abc import Iterator
from statistics import median

from apexflow.core.settings.loop import ProductionSettings
from apexflow.core.stats.exam import judge
from benchmarks.intervals import with_interval

DAY = 500
"""Traces. Both releases do better by day than by night."""


def traffic(
    draw: random.Random, share: float, points: float, served: list[bool]
) -> Iterator[tuple[bool, float]]:
    while True:
        served.append(is_new := draw.random() < share)
        chance = 0.575 + 0.15 * math.sin(2 * math.pi * len(served) / DAY) + is_new * points / 100
        yield is_new, float(draw.random() < chance)


def main(runs: int = 1000) -> None:
    print("| Share of traffic | True effect | Rolled back | Median traces: in all, and on the new release |")
    print("|---|---|---|---|")
    for share in (0.5, 0.1):
        for points in (0, -15):
            took = []
            for run in range(runs):
                served: list[bool] = []
                outcomes = traffic(random.Random(f"{share} {points} {run}"), share, points, served)
                if judge(outcomes, ProductionSettings().traces).worse:
                    took.append((len(served), sum(served)))
            traces = ", ".join(f"{median(column):.0f}" for column in zip(*took, strict=True))
            print(f"| {share:.0%} | {points} | {with_interval(len(took) / runs, runs, '.1%')} | {traces} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
