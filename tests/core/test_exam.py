import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.records import Status
from apexflow.core.stats.exam import ERROR_BUDGET, judge, look_level, run_exam
from apexflow.core.stats.pairs import gain_of, pair
from apexflow.core.stats.power import MOST_REPEATS, loop_detectable
from apexflow.core.stats.screen import screen
from benchmarks.releases import Row, loop


def flips(draw, before, after, count=300):
    return (pair([draw.random() < before], [draw.random() < after]) for _ in range(count))


def test_the_levels_of_all_looks_add_up_to_less_than_the_budget():
    assert 0.99 * ERROR_BUDGET < sum(map(look_level, range(1, 10_000))) < ERROR_BUDGET


def test_new_exams_share_what_is_left_of_the_budget():
    spent = 0
    for _ in range(500):
        spent += look_level(1, spent)
    assert spent < ERROR_BUDGET + 1e-6 and look_level(3) == pytest.approx(
        look_level(3, look_level(1) + look_level(2))
    )


@pytest.mark.parametrize("alike", [False, True])
def test_the_gain_that_doctor_states_is_released_four_times_in_five_and_noise_is_not(alike):
    def released(points):
        return fmean(loop(Row(0, 3, points, 100, alike), seed)[0] for seed in range(20))

    assert released(loop_detectable(50, look_level(1), MOST_REPEATS, 80)) >= 0.75
    assert released(0) <= 0.05


@given(st.lists(st.sampled_from([(None, 1), (1, None), (None, 0), (0, None), (1, 1), (0, 0)]), max_size=200))
def test_missing_results_alone_neither_pass_nor_demote(results):
    pairs = [pair([before], [after]) for before, after in results]
    assert run_exam(pairs, {"": len(pairs)}, 0.025).status is Status.FLAGGED
    assert screen(pairs).verdict() != "adopt"


def test_a_gains_interval_holds_the_truth_about_95_times_in_100():
    draw = random.Random(0)
    gains = [gain_of(list(flips(draw, 0.4, 0.6, 40))) for _ in range(400)]
    assert 0.92 <= fmean(gain.low <= 20 <= gain.high for gain in gains) <= 0.98


def test_a_bad_spell_that_hits_both_releases_rolls_nothing_back():
    draw = random.Random(0)
    before = [(False, float(draw.random() < 0.9)) for _ in range(2000)]
    during = [(draw.random() < 0.1, float(draw.random() < 0.4)) for _ in range(4000)]
    assert not judge(before + during, 400).worse
