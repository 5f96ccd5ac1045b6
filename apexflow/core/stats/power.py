"""How large a gain the loop can find and prove, and how often it runs each task to do so."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from apexflow.core.stats.betting import COIN_VARIANCE

MOST_REPEATS = 5
SMALLEST_AIM = 0.07
"""No more runs are spent than it takes to prove a gain of this size."""
STEADY_VARIANCE = 0.25
"""Of a paired difference, if the agent always answers alike, and a change turns a quarter of the tasks."""
LOST_TO_THE_SEARCH = 0.9
"""Standard errors. A gain must also win its screen and fresh validation, and a bet may stop early. This is
fitted to `benchmarks/releases.py`, whose rates a test compares with `loop_detectable`."""
SCREEN_ERRORS = 2.3
_z = NormalDist().inv_cdf


def detectable(tasks: int, level: float, repeats: int = 1, variance: float = COIN_VARIANCE) -> float:
    """About the smallest gain, in points, that an exam of this size lets through four times in five."""
    return min(100.0, 100 * _standard_errors(level) * math.sqrt(variance / repeats / max(tasks, 1)))


def tasks_to_detect(points: float, level: float, repeats: int = 1, variance: float = COIN_VARIANCE) -> int:
    return math.ceil(variance / repeats * (100 * _standard_errors(level) / points) ** 2)


def loop_detectable(exam: int, level: float, repeats: int, screened: int) -> float:
    """The larger of the gains for an agent that always answers alike, and for one whose results are coin
    flips. `screened` are the pairs of runs that a screen can have."""
    in_screen = 100 * SCREEN_ERRORS * math.sqrt(COIN_VARIANCE / max(screened, 1))
    return min(
        100.0, max(detectable(exam, level, 1, STEADY_VARIANCE), detectable(exam, level, repeats), in_screen)
    )


def repeats_needed(leads: Sequence[float], tasks: int, level: float) -> int:
    """Of each exam task, to prove a gain that is two standard errors below what validation saw."""
    variance = fmean([lead**2 for lead in leads]) - fmean(leads) ** 2
    aim = max(fmean(leads) - 2 * math.sqrt(max(variance, 0) / len(leads)), SMALLEST_AIM)
    return max(1, min(math.ceil(tasks_to_detect(100 * aim, level, 1, variance) / tasks), MOST_REPEATS))


def most_repeats(budget: int, calls_for_one_pass: int) -> int:
    """As many as let a look end within three ticks."""
    return max(1, min(3 * budget // max(calls_for_one_pass, 1), MOST_REPEATS))


def _standard_errors(level: float) -> float:
    return _z(1 - level) + _z(0.8) + LOST_TO_THE_SEARCH
