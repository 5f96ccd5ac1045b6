"""A simulation: do the evolved policy and the evolved search beat the fixed ones where those are wrong?

    python -m benchmarks.evolved [policy] [search] [--seed N] [--histories N]

The races, the replays and the searches for better numbers are the product's own. The agent is not run. The
best of a few fixed settings is chosen on one set of seeds, each history to evolve on is drawn from a second,
and true gains are measured on a third, where a setting and the default have the same luck.

Develop with `--seed 0`, so that the seed of the reported figures stays unseen.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from apexflow.core.policy import ReallocationPolicy
from apexflow.core.values import derive_seed
from apexflow.loop.entrants import LEAST_RACED, WATCHED
from apexflow.loop.race import Race, RaceRecord, Selection, TaskSampler
from apexflow.tuning.policy import Archive, evolve_policy
from apexflow.tuning.problems import Effort
from apexflow.tuning.replay import TICKS, replay_bench, replay_of
from apexflow.tuning.search import Climb
from apexflow.tuning.spec import SEARCH_SPECS
from apexflow.tuning.trials import Trials
from benchmarks import budgets
from benchmarks.budgets import EFFECT, EQUAL_SHARE, FIXED, Gains

Numbers = dict[str, float]
CANDIDATES = 8
RACE_CALLS = LEAST_RACED * CANDIDATES
"""The fewest that the loop gives to so many candidates."""
DEFAULT = {}
"""A setting holds only the numbers that differ from the product's defaults."""
REPORTED_SEED = 1


@dataclass(frozen=True)
class Ticks:
    """A world of `budgets`, for the policy. A trial is 30 ticks."""

    payers: str
    calls_in_a_run: int = 1
    grid = tuple({"floor": floor} for floor in (0.02, 0.05, 0.15, 1, 2))
    histories, trials_of_each, trials_of_fixed = 60, 6, 30

    def play(self, seed: int, numbers: Numbers) -> tuple[Gains, Archive]:
        budget = FIXED.budget * self.calls_in_a_run
        settings = FIXED.model_copy(update={"budget": budget}).under(ReallocationPolicy(**numbers))
        return budgets.loop(self.payers, seed, EFFECT, settings, self.calls_in_a_run)

    def gain(self, seed: int, numbers: Numbers) -> float:
        return self.play(seed, numbers)[0][-1]

    def evolve(self, seed: int) -> Numbers:
        archive = self.play(seed, DEFAULT)[1]
        own = replace(archive, loop=archive.loop.model_copy(update={"seed": seed}))
        return evolve_policy(own, Effort()).policy.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Races:
    """A world for the search. A trial is one race, and its gain is the true gain of the winner."""

    passes: float
    """The share of tasks that the parent passes."""
    fixes: tuple[float, float]
    """The range of a candidate's chance to pass a task that the parent failed."""
    breaks: tuple[float, float]
    """The same, to fail one that the parent passed."""
    decay: float = 1
    """What is left of the chance to fix, from one of the proposer's candidates to the next."""
    grid = ({"failed": 0.2}, {"failed": 0.8}, {"order": 0.5}, {"explore": 0.2}, {"explore": 1.2})
    histories, trials_of_each, trials_of_fixed = 20, 80, 200

    def play(self, seed: int, numbers: Numbers) -> tuple[float, RaceRecord]:
        draw = np.random.default_rng(seed)
        fixes = draw.uniform(*self.fixes, CANDIDATES) * self.decay ** np.arange(CANDIDATES)
        breaks = draw.uniform(*self.breaks, CANDIDATES)
        parent, luck = draw.random(WATCHED) < self.passes, draw.random((CANDIDATES, WATCHED))
        scores = np.where(parent, luck >= breaks[:, None], luck < fixes[:, None]).astype(float).tolist()
        values = by_slot(numbers)
        race = Race(
            parent.astype(float).tolist(),
            [0.0] * CANDIDATES,
            Selection(**values["selection"]),
            TaskSampler(**values["task_sampler"]),
        )

        def observe(candidate: int, tasks: Sequence[int]) -> list[float] | None:
            affordable = sum(map(len, race.scores)) + len(tasks) <= RACE_CALLS
            return [scores[candidate][task] for task in tasks] if affordable else None

        *_, winner = race.steps(observe)
        return 100 * ((1 - self.passes) * fixes - self.passes * breaks)[winner], race.record()

    def gain(self, seed: int, numbers: Numbers) -> float:
        return self.play(seed, numbers)[0]

    def evolve(self, seed: int) -> Numbers:
        """One attempt at each search slot, with an equal share of a tick's calls, after 30 ticks' races."""
        records = [self.play(derive_seed(seed, tick), DEFAULT)[1] for tick in range(TICKS)]
        replays = [found for at, each in enumerate(records) if (found := replay_of(f"{at:x}", at, each))]
        values = by_slot(DEFAULT)
        for slot, spec in SEARCH_SPECS.items():
            if bench := replay_bench(replays, slot, dict(values)):
                trials, own_seed = Trials(spec, EQUAL_SHARE), derive_seed(seed, slot)
                values[slot] = Climb(slot, bench, values[slot], trials, Effort(), own_seed).found().value
        starts = by_slot(DEFAULT)
        return {name: n for slot in values for name, n in values[slot].items() if n != starts[slot][name]}


def by_slot(numbers: Numbers) -> dict[str, Numbers]:
    return {
        slot: {name: numbers.get(name, start) for name, start in spec.start.items()}
        for slot, spec in SEARCH_SPECS.items()
    }


WORLDS = {
    "policy": {"ten calls for a run": Ticks("one pays", 10)} | {name: Ticks(name) for name in budgets.WORLDS},
    "search": {
        "candidates break passing tasks": Races(0.75, fixes=(0.85, 0.95), breaks=(0, 0.5)),
        "the first candidates are best": Races(0.5, fixes=(0.4, 0.6), breaks=(0.1, 0.1), decay=0.8),
        "candidates fix and break": Races(0.5, fixes=(0.1, 0.7), breaks=(0, 0.3)),
    },
}


@dataclass(frozen=True)
class Result:
    default: float
    """The mean true gain with the default numbers."""
    best_fixed: dict[str, float]
    fixed_leads: list[float]
    """Its lead over the default in each trial."""
    adopted: list[dict[str, float]]
    evolved_leads: list[float]
    """For each history, the mean lead of what evolving left. It is zero if nothing was adopted."""


def leads(world: Ticks | Races, numbers: Numbers, seeds: Sequence[int]) -> list[float]:
    if numbers == DEFAULT:
        return [0.0] * len(seeds)
    return [world.gain(seed, numbers) - world.gain(seed, DEFAULT) for seed in seeds]


def measure(world: Ticks | Races, seed: int, histories: int | None = None) -> Result:
    def seeds(purpose: str, count: int) -> list[int]:
        return [derive_seed(seed, purpose, n) for n in range(count)]

    def mean_gain(numbers: Numbers, purpose: str) -> float:
        return np.mean([world.gain(each, numbers) for each in seeds(purpose, world.trials_of_fixed)])

    best = max(world.grid, key=lambda numbers: mean_gain(numbers, "choosing"))
    evolved = [world.evolve(each) for each in seeds("history", histories or world.histories)]
    return Result(
        default=mean_gain(DEFAULT, "fixed"),
        best_fixed=best,
        fixed_leads=leads(world, best, seeds("fixed", world.trials_of_fixed)),
        adopted=[numbers for numbers in evolved if numbers != DEFAULT],
        evolved_leads=[
            np.mean(leads(world, numbers, seeds(f"after {at}", world.trials_of_each)))
            for at, numbers in enumerate(evolved)
        ],
    )


def interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and Student's 95% interval. Histories share no seed, so their leads are independent."""
    mean, half = (
        np.mean(values),
        stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5,
    )
    return mean, mean - half, mean + half


def outcome(values: Sequence[float]) -> str:
    _, low, high = interval(values)
    return "wins" if low > 0 else "loses" if high < 0 else "ties"


def row(name: str, found: Result) -> str:
    fixed, evolved = (
        "{:+.2f} ({:+.2f} to {:+.2f})".format(*interval(each))
        for each in (found.fixed_leads, found.evolved_leads)
    )
    setting = ", ".join(f"`{key} = {number}`" for key, number in found.best_fixed.items())
    adopted = f"{len(found.adopted)} of {len(found.evolved_leads)}"
    cells = (
        name,
        f"{found.default:.1f}",
        f"{setting}: {fixed}",
        adopted,
        evolved,
        outcome(found.evolved_leads),
    )
    return f"| {' | '.join(cells)} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="policy|search", help="by default, both")
    parser.add_argument("--seed", type=int, default=REPORTED_SEED)
    parser.add_argument("--histories", type=int, help="how many times to evolve in each case")
    given = parser.parse_args(arguments)
    if unknown := set(given.parts) - set(WORLDS):
        parser.error(f"there is no part {min(unknown)!r}: give {' or '.join(WORLDS)}")
    if given.histories is not None and given.histories < 2:
        parser.error("an interval needs at least 2 histories")
    for part in given.parts or WORLDS:
        print(f"\nThe {part}, in a simulation with seed {given.seed}. Gains and leads are true points.\n")
        print("| Case | Default's gain | Lead of another fixed setting | Adopted | Evolved lead | Evolving |")
        print("|---|---|---|---|---|---|")
        for name, world in WORLDS[part].items():
            print(row(name, measure(world, derive_seed(given.seed, name), given.histories)), flush=True)


if __name__ == "__main__":
    main()
