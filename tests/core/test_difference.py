import pytest
from scipy.stats import multinomial

from apexflow.core.stats.difference import Difference, difference
from apexflow.core.stats.pairs import pair
from benchmarks.equal_prompts import called_different


def results(fixed=0, broken=0, same=0, missing=0, domain=""):
    kinds = [(0, 1)] * fixed + [(1, 0)] * broken + [(1, 1)] * same + [(1, None)] * missing
    return [pair([before], [after], domain) for before, after in kinds]


@pytest.mark.parametrize("tasks", [5, 10, 14, 20, 29])
def test_the_exact_chance_of_calling_two_coins_different_is_under_5_percent(tasks):
    counts = [(up, down, tasks - up - down) for up in range(tasks + 1) for down in range(tasks + 1 - up)]
    called = [each for each in counts if difference(results(*each)) is not Difference.UNCLEAR]
    assert 0 < multinomial.pmf(called, tasks, [0.25, 0.25, 0.5]).sum() < 0.05


def test_equal_prompts_in_three_domains_are_called_different_in_at_most_6_percent_of_runs():
    assert 0.02 < called_different("coin flips", tasks=30, domains=3, runs=2000) <= 0.06


def test_missing_results_count_against_either_verdict():
    assert difference(results(fixed=8, same=80)) is Difference.BETTER
    assert difference(results(fixed=8, same=80, missing=4)) is Difference.UNCLEAR
    assert difference(results(same=80, missing=8)) is Difference.UNCLEAR


def test_a_gain_in_one_domain_does_not_hide_clear_harm_in_another():
    gain = results(fixed=40, same=10, domain="sales")
    assert difference(gain + results(broken=12, same=38, domain="billing")) is Difference.WORSE
    assert difference(gain + results(broken=3, same=47, domain="billing")) is Difference.BETTER
