"""A score or a rate as the manual gives it."""

from apexflow.core.stats.pairs import score_interval


def with_interval(mean: float, count: int, form: str = ".2f") -> str:
    low, high = score_interval(mean, count)
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"
