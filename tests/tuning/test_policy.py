import json

import pytest

from apexflow import (
    ReallocationPolicy,
    Store,
    portfolio_evolve,
    portfolio_report,
    recursive_self_improve,
    self_improve,
)
from apexflow.core.errors import InputError
from apexflow.core.settings.loop import LoopSettings
from apexflow.loop.snapshot import SlotEvidence, Snapshot
from apexflow.report.markdown import to_markdown
from apexflow.report.ticks import run_page
from apexflow.tuning.policy import Archive, Past, evolve_policy
from apexflow.tuning.problems import Effort
from tests.tuning.hills import SPEC, config

BLIND = 10**6
"""A floor that no slot reaches, so that all take equal turns."""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def one_pays(**keys):
    return config(**{"specs": dict.fromkeys("ab", SPEC), "floor": BLIND, "ticks": 4} | keys)


def creep(request):
    assert request.slot in "ab"
    return {"x": request.value["x"] + 0.05} if request.slot == "a" else {"x": -1}


def lower_floor(request):
    assert (request.slot, set(request.value)) == ("reallocation", {"floor", "grow", "shrink", "min_samples"})
    return {"floor": 0.5}


def archive(*earned, **policy):
    """A tick for each (points of a, points of b). The evidence always says that a is the better."""
    rows = {
        slot: SlotEvidence(slot=slot, return_per_cost=rate, samples=5, mean_return=rate, cost=1)
        for slot, rate in (("a", 3), ("b", 1))
    }
    ticks = [Past(Snapshot(slots=rows), rows, {"a": (a, 375), "b": (b, 375)}) for a, b in earned]
    return Archive(ticks, LoopSettings(**policy))


def score(past, **policy):
    return past.score(3, 4, ReallocationPolicy(**policy).model_dump(), 0)


def test_spending_more_does_not_win_because_the_total_is_fixed():
    alike = archive(*[(5, 5)] * 4)
    assert score(alike, grow=2) == score(alike, grow=0) == pytest.approx(0.1)


def test_betting_all_on_one_slot_wins_only_if_the_other_pays_much_less():
    alike, lopsided = archive(*[(5, 4)] * 4), archive(*[(5, 0)] * 4)
    assert score(alike, floor=2) < score(alike, floor=0.5)
    assert score(lopsided, floor=2) == pytest.approx(2**0.5 * score(lopsided, floor=0.5))


def test_a_policy_that_fits_only_the_earlier_windows_is_rejected_on_the_latest():
    def narrow(request):
        return {"floor": 2}

    assert evolve_policy(archive(*[(5, 0)] * 8), Effort(), narrow).policy.floor == 2
    found = evolve_policy(archive(*[(5, 0)] * 6, (0, 5), (0, 5)), Effort(), narrow)
    assert (found.verdict, found.candidate.floor, found.policy.floor, found.windows) == ("reject", 2, 0.5, 4)


def test_the_default_proposer_finds_a_better_policy_with_no_model():
    found = evolve_policy(archive(*[(5, 0)] * 8), Effort())
    assert (found.verdict, 1 < found.policy.floor <= 3) == ("adopt", True)


def test_a_cold_archive_is_a_reject_with_its_reason(store):
    found = portfolio_evolve(store)
    assert (found.verdict, found.policy) == ("reject", ReallocationPolicy())
    assert "fewer than two windows" in found.reason
    assert not store.folder.exists()


@pytest.mark.parametrize("propose", [lambda request: 1 / 0, lambda request: "grow more"])
def test_a_policy_round_is_never_fatal(propose):
    found = evolve_policy(archive(*[(5, 0)] * 8), Effort(), propose)
    assert (found.verdict, found.policy) == ("reject", found.incumbent)
    assert "the proposer failed" in found.reason


def test_the_default_policy_is_the_fixed_rule_and_a_given_one_moves_the_budget(tmp_path):
    def report(name, **keys):
        return self_improve(tmp_path / name, one_pays(floor=0.5, ticks=2, **keys), propose=creep)

    assert report("a") == report("b", reallocation=ReallocationPolicy())
    bold = report("c", reallocation=ReallocationPolicy(grow=0.8, shrink=0.2))
    assert bold.ticks[-1].budget_after == {"a": 675, "b": 300}


def test_feeding_a_rejected_policy_keeps_the_previous_rule():
    past = archive(*[(5, 0)] * 6, (0, 5), (0, 5), grow=0.7)
    rejected = evolve_policy(past, Effort(), lambda request: {"floor": 2})
    assert config(reallocation=rejected).reallocation == ReallocationPolicy(grow=0.7)


def test_an_adopted_policy_is_carried_forward_and_is_what_the_next_candidate_must_beat(store):
    asked = []
    report = recursive_self_improve(
        store,
        one_pays(min_samples=1),
        propose=creep,
        policy_propose=lambda request: asked.append(request.value) or lower_floor(request),
        policy_kwargs={"seeds": (0, 1), "val_seeds": (2, 3), "rounds": 3},
    )
    first, second = report.rounds
    assert first.incumbent == ReallocationPolicy(floor=BLIND, min_samples=1)
    assert (first.verdict, second.verdict) == ("adopt", "reject")
    assert second.incumbent == report.policy == ReallocationPolicy(floor=0.5, min_samples=1)
    assert [value["floor"] for value in asked] == [BLIND, *[0.5] * 5]
    assert [len(tick.targets) for tick in report.ticks] == [2] * 4 + [1] * 4
    assert (report.total_gain, report.total_policy_gain) == (20, first.gain.points)
    assert first.gain.points > 0
    assert "set these under" in to_markdown(run_page(store, report))
    assert (
        portfolio_evolve(store, one_pays(), incumbent=report.policy, propose=lower_floor).verdict == "reject"
    )


def test_a_recursive_run_that_was_cut_off_goes_on_with_its_policy_and_gives_the_same_report(tmp_path):
    def run(name, propose):
        return recursive_self_improve(
            tmp_path / name, one_pays(), propose=propose, policy_propose=lower_floor
        )

    def interrupted(request):
        if request.value["x"] > 0.22:
            raise KeyboardInterrupt
        return creep(request)

    with pytest.raises(KeyboardInterrupt):
        run("cut", interrupted)
    assert Store(tmp_path / "cut").state().ticks == 5
    assert run("cut", creep) == run("whole", creep)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"policy_kwargs": {"seeds": (0, 1), "val_seeds": (1, 2)}}, "overlap"),
        ({"policy_kwargs": {"ticks": 1}}, "one of: seeds, val_seeds, rounds"),
        ({"outer_rounds": 0}, "1 or more"),
    ],
)
def test_bad_input_is_refused_before_any_tick(store, keys, message):
    with pytest.raises(InputError, match=message):
        recursive_self_improve(store, config(), **keys)
    assert not store.folder.exists()


def test_portfolio_report_gives_the_reference_budgets(shared):
    for case in json.loads((shared / "cases" / "budget.json").read_text()):
        lines, expected = case["input"].pop("lines"), case["expected"]
        if "error" in expected:
            with pytest.raises(InputError, match="finite"):
                portfolio_report(lines, **case["input"])
        else:
            assert portfolio_report(lines, **case["input"]).budgets == pytest.approx(expected["budgets"])
