"""A simulation: do ranking and budgets that follow returns beat equal turns?

    python -m benchmarks.budgets [RUNS]

The evidence, ranking, scaling and reallocation are the product's own. The agent is not run: an attempt draws
its candidate's true effect, and then the counts that a paired screen would have seen.
"""

import math
import sys
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from apexflow.core.records import Attempt, Gain, Verdict
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.stats.screen import ADOPT_FROM
from apexflow.loop.budget import scale
from apexflow.loop.rank import allot, next_budgets, rotated
from apexflow.loop.snapshot import WINDOW, Recent, Snapshot, returned, slot_evidence
from apexflow.tuning.policy import Archive, Past

Gains = NDArray[np.float64]
FIXED = LoopSettings()
SLOTS, TICKS = FIXED.slots, 30
WORLDS = ("one pays", "the payer changes", "all pay alike")
EFFECT = 5.0
"""The mean true effect of a paying slot's candidate, in points, at an equal share of the calls."""
EQUAL_SHARE = FIXED.budget / 2 / FIXED.top_k
DISCORDANT = 0.25
"""The share of tasks on which two equally good profiles differ by chance."""


def payers(world: str, run: int, tick: int) -> tuple[str, ...]:
    if world == "all pay alike":
        return SLOTS
    moved = world == "the payer changes" and tick >= TICKS // 2
    return (SLOTS[(run + moved * (1 + run // 4 % 3)) % 4],)


def attempt(
    run: int, tick: int, slot: str, calls: int, effect: float, calls_in_a_run: int = 1
) -> tuple[Attempt, float]:
    """The attempt as the archive holds it, and the true gain that it leaves. Half of its calls validate."""
    draw = np.random.default_rng([run, tick, SLOTS.index(slot)])
    runs = calls // calls_in_a_run
    true = min(draw.exponential() * effect * math.sqrt(runs / EQUAL_SHARE), 50) / 100
    pairs = runs // 4
    wins, losses, _ = draw.multinomial(pairs, [DISCORDANT / 2 + true, DISCORDANT / 2, 1 - DISCORDANT - true])
    adopted = wins - losses >= ADOPT_FROM * math.sqrt(wins + losses) and wins + losses >= 2
    points = 100 * (wins - losses) / pairs
    gain = Gain(points=points, low=points, high=points, tasks=pairs, before=0, after=0)
    verdict = Verdict.ADOPT if adopted else Verdict.REJECT
    found = Attempt(tick=tick, slot=slot, domain="main", verdict=verdict, reason="", cost=calls, gain=gain)
    return found, 100 * true * adopted


def play(world: str, run: int, effect: float, targets: Callable[[int], Iterable[str]]) -> Gains:
    """The true gain after each tick, when `targets(tick)` is known beforehand."""
    gains = [
        sum(
            attempt(run, tick, slot, calls, effect * (slot in payers(world, run, tick)))[1]
            for slot, calls in scale(dict.fromkeys(targets(tick), 1), FIXED.budget, 1).items()
        )
        for tick in range(TICKS)
    ]
    return np.cumsum(gains)


def equal_turns(world: str, run: int, effect: float) -> Gains:
    return play(world, run, effect, lambda tick: rotated(SLOTS, tick * FIXED.top_k)[: FIXED.top_k])


def oracle(world: str, run: int, effect: float) -> Gains:
    return play(world, run, effect, lambda tick: rotated(payers(world, run, tick), tick)[: FIXED.top_k])


def loop(
    world: str, run: int, effect: float, settings: LoopSettings = FIXED, calls_in_a_run: int = 1
) -> tuple[Gains, Archive]:
    """The true gain after each tick, and the archive that the run leaves."""
    evidence, budgets, attempts, gains, past = Snapshot(), {}, [], [], []
    for tick in range(TICKS):
        made = [
            attempt(run, tick, slot, calls, effect * (slot in payers(world, run, tick)), calls_in_a_run)
            for slot, calls in allot(evidence, SLOTS, budgets, settings, tick).items()
        ]
        attempts = [each for each in attempts if each.tick > tick - WINDOW] + [each for each, _ in made]
        after = slot_evidence(Recent(attempts=attempts, statuses={}, demoted_marks=()))
        past.append(Past(evidence, after, {each.slot: (returned(each, ()), each.cost) for each, _ in made}))
        evidence, budgets = Snapshot(slots=after), next_budgets(after, SLOTS, budgets, settings).budgets
        gains.append(sum(true for _, true in made))
    return np.cumsum(gains), Archive(past, settings)


def final_ratio(curves: Gains, base: Gains) -> float:
    return curves[:, -1].mean() / base[:, -1].mean()


def calls_to_match(curves: Gains, base: Gains) -> float:
    """The share of `base`'s calls after which the mean curve reaches `base`'s final mean gain."""
    mean, goal = np.r_[0, curves.mean(axis=0)], base[:, -1].mean()
    return np.interp(goal, mean, range(TICKS + 1)) / TICKS if goal <= mean[-1] else goal / mean[-1]


def shown(measure: Callable[[Gains, Gains], float], curves: Gains, base: Gains, form: str) -> str:
    """With a 95% interval, by a bootstrap over runs that keeps the pairs."""
    samples = np.random.default_rng(0).integers(len(base), size=(1000, len(base)))
    low, high = np.quantile([measure(curves[rows], base[rows]) for rows in samples], [0.025, 0.975])
    return f"{measure(curves, base):{form}} ({low:{form}} to {high:{form}})"


def compare(world: str, runs: int, effect: float) -> dict[str, Gains]:
    """Each rule's curves. Run n of every rule has the same luck."""
    rules = {"equal turns": equal_turns, "the loop": lambda *given: loop(*given)[0], "oracle": oracle}
    return {name: np.array([rule(world, run, effect) for run in range(runs)]) for name, rule in rules.items()}


def main(runs: int = 200) -> None:
    print("| World | Effect | Rule | True gain | Against equal turns | Calls for equal turns' gain |")
    for effect in (EFFECT, EFFECT / 2, EFFECT * 2):
        for world in WORLDS:
            curves = compare(world, runs, effect)
            base = curves["equal turns"]
            for name, own in curves.items():
                gain = shown(lambda some, _: some[:, -1].mean(), own, base, ".0f")
                ratios = shown(final_ratio, own, base, ".2f"), shown(calls_to_match, own, base, ".0%")
                print(f"| {world} | {effect:g} | {name} | {gain} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
