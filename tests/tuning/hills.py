"""Problems whose score rises towards a peak, and configurations that evolve one number on them."""

import random

from apexflow import Problem, SelfImproveConfig

SPEC = {"x": (0.0, -1, 1)}


def hills(prefix, peak=0.8, count=3, *, noise=0.0, calls=None):
    """`calls` collects (problem, value, seed)."""

    def problem(name):
        def score(value, seed):
            if calls is not None:
                calls.append((name, dict(value), seed))
            luck = random.Random(f"{name} {value} {seed}").gauss(0, noise)
            return 1 - abs(next(iter(value.values())) - peak) / 2 + luck

        return Problem(name, score)

    return [problem(f"{prefix}-{n}") for n in range(count)]


def domain(name="d", peak=0.8, *, exam=None, **keys):
    """`exam` is the exam problems' own peak."""
    pair = hills(f"{name}-train", peak, **keys), hills(f"{name}-val", peak, **keys)
    return pair if exam is None else (*pair, hills(f"{name}-exam", exam, **keys))


def config(**keys):
    given = {"specs": {"knob": SPEC}, "domains": {"d": domain()}, "ticks": 1, "rounds": 1}
    return SelfImproveConfig(**given | keys)


def step_up(request):
    return {"x": request.value["x"] + 0.25}
