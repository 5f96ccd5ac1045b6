"""A simulation: how often does `[production] prove` promote a useless candidate, and a useful one?

    python -m benchmarks.prove [--seed N] [--scale SHARE] [ROW...]

The traffic is drawn at random. The product's own code gives each trial its part of the error budget,
chooses the runs that count, and decides.
"""

import argparse
from collections.abc import Iterator
from datetime import UTC, datetime
from statistics import median
from typing import NamedTuple

import numpy as np

from apexflow.core.records import Cause, Move, Origin, Release, Status
from apexflow.core.settings.loop import ProductionSettings
from apexflow.core.state import Events, State
from apexflow.core.stats.proof import Contest, Visit
from apexflow.releases.proving import next_proof
from benchmarks.intervals import with_interval

DAYS = 3
"""In which a trial's keys arrive, if each has an outcome."""
REVIEW_HOURS = 12
FIRST = State(live=Move(release=0, profile="", cause=Cause.BASELINE, time=datetime.now(UTC)))
CANDIDATE = Release(number=1, profile="", origin=Origin.CYCLE, agent="")


class Traffic(NamedTuple):
    name: str
    rough: bool = True
    """Users return, and outcomes drift, arrive late or never arrive."""
    share: float = 0.5
    slower: float = 0
    """Hours by which the candidate's failures are reported later than the live release's."""


STEADY, ROUGH = Traffic("steady", rough=False), Traffic("rough")
SLOW, SMALL = Traffic("rough, failures held back", slower=12), Traffic("rough, a 10% share", share=0.1)
ROWS = [  # The traffic, the last candidate's gain in points, the candidates in a run, and the runs.
    (STEADY, 0, 10, 200),
    (ROUGH, 0, 10, 300),
    (ROUGH, 0, 50, 60),
    (SLOW, 0, 10, 100),
    (SMALL, 0, 3, 60),
    (STEADY, 10, 1, 500),
    (ROUGH, 10, 1, 500),
    (SMALL, 10, 1, 100),
    (ROUGH, 10, 5, 150),
    (ROUGH, 5, 1, 200),
]


class Runs:
    """All that one trial could see. Times are in hours."""

    def __init__(self, draw: np.random.Generator, traffic: Traffic, keys: int, points: float) -> None:
        count = int(keys * (2.8 if traffic.rough else 1.1))
        self.time = np.sort(draw.uniform(0, 24 * DAYS * (1.4 if traffic.rough else 1.1), count))
        self.user, chance, self.known = np.arange(count), np.full(count, 0.5), self.time
        if traffic.rough:
            # Half of the runs are by someone who came before, and the earliest users come most often.
            returns = draw.random(count) < 0.5
            earlier = (np.cumsum(~returns) * draw.random(count) ** 4).astype(int)
            self.user = np.where(returns, earlier, np.cumsum(~returns))
            by_day = 0.1 * np.sin(2 * np.pi * (self.time / 24 + draw.random()))
            trend = draw.choice([-0.2, 0.2]) * (self.time / self.time[-1] - 0.5)
            chance = 0.45 + draw.choice([-0.25, 0.25], count + 1)[self.user] + by_day + trend
        self.is_new = (draw.random(count + 1) < traffic.share)[self.user]
        self.outcome = (draw.random(count) < chance + self.is_new * points / 100).astype(float)
        if traffic.rough:
            late = np.where(self.outcome, 1, 10) * draw.random(count)
            late += traffic.slower * self.is_new * (1 - self.outcome)
            self.known = np.where(draw.random(count) < 0.2, np.inf, self.time + late)
        self.reviews = np.arange(REVIEW_HOURS, self.time[-1] + 24 + REVIEW_HOURS, REVIEW_HOURS)

    def visits(self) -> Iterator[tuple[float, list[Visit]]]:
        columns = (self.time * 3600).tolist(), self.user.tolist(), self.is_new.tolist()
        for now in self.reviews:
            seen = np.where(self.known <= now, self.outcome, None)[: np.searchsorted(self.time, now)]
            yield now, list(zip(*columns, seen.tolist(), strict=False))

    def looks_better(self) -> bool:
        """At any review, by a one-sided z-test at 5% on all the outcomes so far."""
        for now in self.reviews:
            new, old = (self.outcome[(self.known <= now) & (self.is_new == side)] for side in (True, False))
            error = 0.5 * np.sqrt(1 / max(len(new), 1) + 1 / max(len(old), 1))
            if len(new) and len(old) and new.mean() - old.mean() > 1.645 * error:
                return True
        return False


def run(draw: np.random.Generator, traffic: Traffic, points: float, candidates: int) -> tuple[int, bool]:
    """The keys that a promotion took, or 0 if there was none. And whether the plain test would promote."""
    production = ProductionSettings(prove=True, share=traffic.share)
    state, plainly = FIRST, False
    for number in range(1, candidates + 1):
        proof = next_proof(state, CANDIDATE, production)
        state, gain = state.after(Events(proof=proof)), points * (number == candidates)
        contest = Contest(proof.level, proof.keys, proof.share, {}, {})
        runs = Runs(draw, traffic, proof.keys, gain)
        plainly = plainly or (gain == points and runs.looks_better())
        findings = (contest.review(seen, 3600 * (now - production.wait_hours)) for now, seen in runs.visits())
        if (finding := next(filter(None, findings), None)) and finding.status is Status.PASSED:
            return len(contest.better.outcomes) * (gain == points), plainly
    return 0, plainly


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="Of the runs in each row.")
    parser.add_argument("rows", type=int, nargs="*", help="Counted from 0. By default, all.")
    given = parser.parse_args()
    print(
        "| Traffic | Candidates | Runs | Promoted | Median keys | A plain test |\n|---|---|---|---|---|---|"
    )
    for row in given.rows or range(len(ROWS)):
        traffic, points, candidates, runs = ROWS[row]
        draw, runs = np.random.default_rng([given.seed, row]), max(1, round(given.scale * runs))
        results = [run(draw, traffic, points, candidates) for _ in range(runs)]
        keys, plainly = [took for took, _ in results if took], sum(each for _, each in results)
        promoted, plain = (with_interval(count / runs, runs, ".1%") for count in (len(keys), plainly))
        useless = [f"{candidates - bool(points)} useless"] * (candidates > bool(points))
        tried = ", then ".join(useless + [f"one of +{points}"] * bool(points))
        print(
            f"| {traffic.name} | {tried} | {runs} | {promoted} "
            f"| {f'{median(keys):,.0f}' if points and keys else ''} | {plain} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
