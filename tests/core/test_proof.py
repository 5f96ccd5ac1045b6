import itertools
import math

import numpy as np
import pytest

from apexflow.core.records import Status
from apexflow.core.stats.proof import Contest, Count
from benchmarks.prove import ROUGH, run


def contest(earlier=None):
    better, worse = (earlier.better.outcomes, earlier.worse.outcomes) if earlier else ({}, {})
    return Contest(0.0125, 2000, 0.5, better, worse)


def visits(outcome, count=600, is_new=lambda n: n % 2 == 1):
    return [(n, str(n), is_new(n), outcome(n, is_new(n))) for n in range(count)]


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_candidate_that_changes_nothing_gains_nothing_on_average_however_the_outcomes_drift(share):
    outcomes, mean = [0, 0, 0.2, 0.4, 1, 1, 1, 0], 0
    for sides in itertools.product([False, True], repeat=len(outcomes)):
        count = Count(1e-6, 8, share, 1, dict(enumerate(zip(sides, outcomes, strict=True))))
        wealth = math.exp(math.log(1e6) - count.bet.needed)
        mean += wealth * math.prod(share if side else 1 - share for side in sides)
    assert mean == pytest.approx(1)


def test_failures_that_are_reported_later_are_waited_for():
    early = visits(lambda n, new: 1 if n % 4 < 2 else None if new else 0)
    assert (first := contest()).review(early, overdue=-1) is None
    assert len(first.better.outcomes) == 3
    assert contest(first).review(visits(lambda n, new: n % 4 < 2, 2000), -1).status is Status.FLAGGED


def test_failures_that_are_never_reported_prove_nothing():
    finding = contest().review(visits(lambda n, new: 1 if n % 4 < 2 else None if new else 0), overdue=600)
    assert finding.status is Status.FLAGGED
    assert "have an outcome" in finding.reason


def test_harm_is_found_while_outcomes_are_still_awaited():
    finding = contest().review(visits(lambda n, new: float(not new) if n else None), overdue=-1)
    assert finding.status is Status.DEMOTED


def test_traffic_that_is_not_split_as_planned_proves_nothing():
    finding = contest().review(visits(lambda n, new: float(new), is_new=lambda n: n % 20 == 0), 0)
    assert finding.status is Status.FLAGGED
    assert "and not 50%" in finding.reason


def test_a_bet_is_never_taken_back():
    (first := contest()).review(visits(lambda n, new: n % 4 < 2, 40), 0)
    assert (again := contest(first)).review(visits(lambda n, new: float(new), 40), 0) is None
    assert again.better.bet.needed == first.better.bet.needed


def test_on_rough_traffic_a_gain_is_promoted_and_useless_candidates_are_not():
    draw = np.random.default_rng(0)
    assert sum(run(draw, ROUGH, 10, 1)[0] > 0 for _ in range(20)) >= 16
    assert sum(run(draw, ROUGH, 0, 3)[0] > 0 for _ in range(20)) <= 2
