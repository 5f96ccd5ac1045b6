"""The public functions take what the others return, and name the cause when they cannot."""

import pytest

from apexflow import (
    ReallocationPolicy,
    Spec,
    Store,
    admit_record,
    exam_archive,
    meta_run,
    portfolio_evolve,
    portfolio_report,
    rank_slots,
    recursive_self_improve,
    self_improve,
    snapshot,
)
from apexflow.core.records import Tick
from apexflow.core.settings import Settings, parse
from tests.tuning.hills import SPEC, config, domain, step_up

LINE = {"name": "knob", "budget": 100, "cost": 1, "mean_return": 5, "samples": 3}


def as_rows(store):
    """The last attempt, in each form that the archive gives it."""
    frame = store.sql("FROM attempts").tail(1)
    return [next(store.ticks()).attempts[0], frame.to_dict("records")[0], frame.iloc[0], *frame.itertuples()]


@pytest.mark.parametrize(
    ("splits", "verdict", "checks"),
    [
        (domain(), "pass", {}),
        (domain(exam=0.8), "pass", {"stamp": "pass"}),
        (domain(exam=-0.8), "demote", {"stamp": "demote"}),
        (domain(peak=-0.8), "demote", {"screen": "demote"}),
    ],
)
def test_an_attempt_from_the_archive_is_admitted_by_its_own_stamp(tmp_path, splits, verdict, checks):
    (tick,) = self_improve(tmp_path, config(domains={"d": splits}), propose=step_up).ticks
    for record in (tick.attempts[0], *as_rows(Store(tmp_path))):
        found = admit_record(record)
        assert (found.verdict, found.checks, found.examined) == (verdict, checks, bool(checks))
        assert admit_record(record, exam="passed").verdict == verdict
        assert admit_record(record, audit="failed").verdict == "demote"


def test_an_attempt_has_the_stamp_that_a_later_tick_gave_it(tmp_path):
    self_improve(store := Store(tmp_path), config(), propose=step_up)
    (later,) = exam_archive(store, config(), statuses=lambda value: {"mine": "demoted"}).ticks
    (attempt,) = list(store.ticks())[-1].attempts
    assert admit_record(attempt).verdict == admit_record(later.judged[0]).verdict == "demote"
    assert "stamp" not in attempt.model_dump()
    assert admit_record(attempt.model_dump()).verdict == "flag"  # Without its stamp, nobody can tell.


def test_a_policy_is_taken_whole_or_from_a_round_or_by_its_numbers(tmp_path):
    policy = ReallocationPolicy(grow=2)
    for given in (policy, {"grow": 2}, portfolio_evolve(tmp_path, incumbent=policy)):
        assert portfolio_report([LINE], policy=given).budgets == {"knob": 300}
        assert portfolio_evolve(tmp_path, incumbent=given).policy == policy
    assert portfolio_report([LINE], policy=policy, floor=9).budgets == {"knob": 50}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda at: portfolio_report(at, gro=1), "`gro`.* one of: floor, grow, shrink, min_samples.$"),
        (lambda at: portfolio_report(at, policy="bold"), "`policy`: .* instance of ReallocationPolicy"),
        (lambda at: portfolio_report([LINE | {"costs": 1}]), "line 1: .*`costs`.* one of: name, budget"),
        (lambda at: portfolio_report(snapshot(at)), "Give a Store, or a workspace's folder"),
        (lambda at: portfolio_evolve(at, incumbent={"grow": -1}), "`incumbent`: `grow`"),
        (lambda at: recursive_self_improve(at, policy_kwargs={"seed": 1}), "`seed`.* one of: seeds,"),
        (lambda at: self_improve(config()), "Give a Store"),
        (lambda at: self_improve(at, {"ticks": 1}), "Give a SelfImproveConfig"),
        (lambda at: rank_slots(Store(at)), "what `snapshot.store.` returns"),
        (lambda at: rank_slots(snapshot(at), "rules"), "a list of slots"),
        (lambda at: admit_record("passed"), "was given a str"),
        (lambda at: admit_record(Store(at).sql("FROM attempts")), "was given a DataFrame"),
        (lambda at: meta_run(*domain(), spec=Spec(SPEC, population=0)), "`population` is 0"),
        (lambda at: parse(Settings, {"domains": {"a": {"x": 1}}}, ""), "one of: tasks"),
        (lambda at: parse(Settings, {"domains": {"a": {"judge_model": {"x": 1}}}}, ""), "one of: .*host"),
    ],
)
def test_a_wrong_argument_is_named(tmp_path, call, message):
    with pytest.raises(ValueError, match=message):
        call(tmp_path)


def test_a_key_is_unexamined_once_however_many_of_its_values_wait(tmp_path):
    last = self_improve(tmp_path, config(ticks=3), propose=step_up).ticks[-1]
    assert (len(Store(tmp_path).state().tuned["knob"].values), last.unexamined) == (3, ["knob/d"])
    stored_earlier = last.model_dump() | {"unexamined": ["knob/d"] * 3}
    assert Tick.model_validate(stored_earlier).unexamined == ["knob/d"]
