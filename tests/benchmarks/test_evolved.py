"""The workings of the two simulations, at a small size."""

import pytest

from benchmarks import budgets, evolved
from benchmarks.evolved import DEFAULT, WORLDS, interval, measure, outcome, row


class Scripted:
    """Luck is far larger than any effect, and `x` adds to it. Every other history adopts an `x` of 2."""

    grid = ({"x": -1}, {"x": 3})
    histories, trials_of_each, trials_of_fixed = 20, 3, 5

    def __init__(self):
        self.evolved_on, self.played = [], []

    def gain(self, seed, numbers):
        self.played.append(seed)
        return seed % 1000 + numbers.get("x", 0)

    def evolve(self, seed):
        self.evolved_on.append(seed)
        return {"x": 2} if len(self.evolved_on) % 2 else DEFAULT


def test_leads_are_paired_and_a_history_that_adopts_nothing_counts_as_zero():
    found = measure(Scripted(), 0)
    assert (found.fixed_leads, found.evolved_leads) == ([3] * 5, [2, 0] * 10)
    assert row("a", found).endswith("| 10 of 20 | +1.00 (+0.52 to +1.48) | wins |")


def test_no_gain_is_measured_on_a_seed_that_was_evolved_on_or_that_another_run_used():
    one, other = Scripted(), Scripted()
    measure(one, 0)
    measure(other, 1)
    assert not set(one.evolved_on) & set(one.played)
    assert not {*one.evolved_on, *one.played} & {*other.evolved_on, *other.played}


def test_the_command_takes_a_part_and_a_number_of_histories(monkeypatch, capsys):
    monkeypatch.setitem(WORLDS, "search", {"scripted": Scripted()})
    evolved.main(["search", "--seed", "2", "--histories", "6"])
    assert "| 3 of 6 |" in capsys.readouterr().out
    for wrong in (["--histories", "1"], ["serach"]):
        with pytest.raises(SystemExit):
            evolved.main(wrong)


def test_an_interval_that_holds_zero_is_a_tie():
    assert interval([1, 2, 3]) == pytest.approx((2, -0.484, 4.484), abs=0.001)
    assert [outcome(each) for each in ([1, 2, 3], [0, 0], [-2, -2.1])] == ["ties", "ties", "loses"]


@pytest.mark.parametrize("part", WORLDS)
def test_a_case_runs_on_the_products_code_and_its_setting_matters(part, monkeypatch):
    monkeypatch.setattr(evolved, "TICKS", 6)
    world = next(iter(WORLDS[part].values()))
    assert evolved.leads(world, world.evolve(0), [1])
    assert any(evolved.leads(world, world.grid[0], range(4)))


def test_no_rule_gains_where_no_slot_pays_and_the_oracle_leads_where_one_does():
    assert not any(curves.any() for curves in budgets.compare("one pays", 1, 0).values())
    gains = {name: own[:, -1].mean() for name, own in budgets.compare("one pays", 4, 10).items()}
    assert gains["equal turns"] < gains["the loop"] < gains["oracle"]
