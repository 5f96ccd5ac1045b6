import random
from statistics import fmean

from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.records import Status
from apexflow.core.stats.exam import ERROR_BUDGET, judge, look_level, run_exam
from apexflow.core.stats.pairs import gain_of, pair
from apexflow.core.stats.screen import screen
from benchmarks.releases import loop, simulate


def flips(draw, before, after, count=300):
    return (pair([draw.random() < before], [draw.random() < after]) for _ in range(count))


def test_the_levels_of_all_looks_add_up_to_less_than_the_budget():
    assert 0.999 * ERROR_BUDGET < sum(map(look_level, range(1, 10_000))) < ERROR_BUDGET


def test_the_loop_seldom_releases_noise_and_mostly_releases_a_gain():
    def released(row):
        return fmean(each.released for each in simulate(loop, "coin flips", row, 100, seed=0))

    assert released("none, 40 attempts") <= 0.05
    assert released("one of +20 among 10") >= 0.9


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
