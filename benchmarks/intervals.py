"""A score or a rate as the manual gives it."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from apexflow.core.stats.pairs import Z95, score_interval


def with_interval(mean: float, count: int, form: str = ".2f") -> str:
    return _written(mean, *score_interval(mean, count), form)


def mean_with_interval(values: Sequence[float], form: str = ".2f") -> str:
    """For amounts that are not rates. One value has no interval."""
    mean = fmean(values)
    if len(values) == 1:
        return f"{mean:{form}}"
    reach = Z95 * stdev(values) / math.sqrt(len(values))
    return _written(mean, mean - reach, mean + reach, form)


def _written(mean: float, low: float, high: float, form: str) -> str:
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"
