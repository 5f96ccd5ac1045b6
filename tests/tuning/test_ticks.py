"""Ticks on problems alone: no agent, prompt, apexflow.toml or model."""

import pickle

import pytest

from apexflow import Spec, Store, exam_archive, portfolio_report, self_improve, snapshot
from apexflow.core.errors import InputError
from apexflow.report.markdown import to_markdown
from apexflow.report.status import status_page
from apexflow.runtime.opening import prepare_run
from tests.tuning.hills import SPEC, config, domain, hills, step_up
from tests.world import make_tasks

THREE = dict.fromkeys("abc", SPEC)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def statuses_of(store):
    return store.sql("SELECT stamp FROM attempts WHERE verdict = 'adopt' ORDER BY tick")["stamp"].tolist()


def xs(report):
    return [tick.numbers["knob"]["x"] for tick in report.ticks]


def only(slot):
    return lambda request: step_up(request) if request.slot == slot else {"x": -1}


def test_each_target_starts_from_the_archives_best_so_that_ticks_compound(store):
    report = self_improve(store, config(ticks=2), propose=step_up)
    assert xs(report) == [0.25, 0.5]
    assert report.total_gain == 25
    assert xs(self_improve(store, config(), propose=step_up)) == [0.75]


def test_ticks_are_bounded_and_the_report_is_their_decision_trail(store):
    report = self_improve(store, config(ticks=2), propose=step_up)
    assert [(t.targets, t.verdicts, t.gains, t.budget_after) for t in report.ticks] == [
        (["knob"], {"knob/d": "adopt"}, {"knob/d": 12.5}, {"knob": budget}) for budget in (375, 562.5)
    ]


def test_the_same_seed_gives_the_same_report(tmp_path):
    def report(name, seed):
        noisy = config(domains={"d": domain(noise=0.05)}, ticks=2, seed=seed)
        return self_improve(tmp_path / name, noisy).model_dump_json()

    assert report("a", 1) == report("b", 1) != report("c", 2)


def test_a_cold_archive_rotates_through_the_slots_and_tries_each(store):
    report = self_improve(store, config(specs=THREE, top_k=1, ticks=3), propose=lambda request: None)
    assert [tick.targets for tick in report.ticks] == [["a"], ["b"], ["c"]]


def test_the_budget_and_the_targets_follow_the_measured_return(store):
    report = self_improve(store, config(specs=THREE, min_samples=1, ticks=3), propose=only("a"))
    first, second, third = report.ticks
    assert first.budget_after == {"a": 562.5, "b": 187.5, "c": 375}
    assert (second.budgets, second.why["c"]) == ({"c": 300, "a": 450}, "little tried (0 of 1 attempts)")
    assert third.budgets == {"a": 750}
    assert portfolio_report(store, config(min_samples=1)).budgets == third.budget_after
    shown = to_markdown(status_page(store))
    assert all(text in shown for text in ("trials", "not chosen", "grow", "The tuned numbers"))


def test_no_tick_spends_more_than_its_total(store):
    calls, domains = [], {}
    for name in "de":
        domains[name] = domain(name, exam=0.8, count=50, calls=calls)
    report = self_improve(store, config(domains=domains, budget=300, ticks=2), propose=step_up)
    assert all(150 < tick.cost <= 300 for tick in report.ticks)
    assert len(calls) == report.cost


def test_each_target_is_evolved_on_each_domain_and_tagged_with_it(store):
    def propose(request):
        return {"x": 0.25 if request.domain == "d" else 0.5}

    (tick,) = self_improve(store, config(domains={n: domain(n) for n in "de"}), propose=propose).ticks
    assert tick.verdicts == {"knob/d": "adopt", "knob/e": "adopt"}
    assert (tick.gains, tick.numbers) == ({"knob/d": 12.5, "knob/e": 12.5}, {"knob": {"x": 0.5}})
    assert store.sql("SELECT domain FROM attempts")["domain"].tolist() == ["d", "e"]
    boards = snapshot(store).leaderboard
    assert {name: board[0].score for name, board in boards.items()} == {"d": 0.725, "e": 0.85}


def test_a_value_that_harms_another_domain_is_rejected(store):
    opposed = {"d": domain("d", 0.8), "e": domain("e", -0.8)}
    (tick,) = self_improve(store, config(domains=opposed)).ticks
    assert [each.reason.partition(",")[0] for each in tick.attempts] == ["it harms e", "it harms d"]


def test_with_no_check_an_adoption_passes_provisionally_and_is_listed_as_unexamined(store):
    (tick,) = self_improve(store, config(), propose=step_up).ticks
    assert (tick.unexamined, statuses_of(store), tick.numbers) == (
        ["knob/d"],
        ["unexamined"],
        {"knob": {"x": 0.25}},
    )


@pytest.mark.parametrize(
    ("said", "status", "x"),
    [("failed", "demoted", 0), ("who knows", "flagged", 0.25), ("passed", "unexamined", 0.25)],
)
def test_a_callers_demote_or_flag_is_recorded_and_its_pass_is_no_exam(store, said, status, x):
    report = self_improve(store, config(), propose=step_up, statuses=lambda value: {"audit": said})
    assert (statuses_of(store), xs(report)) == ([status], [x])


def test_the_gate_fails_closed_when_a_check_crashes(store):
    self_improve(
        store, config(domains={"d": domain(exam=0.8)}), propose=step_up, statuses=lambda value: 1 / 0
    )
    assert statuses_of(store) == ["flagged"]


def test_the_exam_passes_a_real_gain_and_never_changes_a_release(store):
    report = self_improve(store, config(domains={"d": domain(exam=0.8)}, ticks=2), propose=step_up)
    assert (statuses_of(store), report.ticks[-1].unexamined) == (["passed", "passed"], [])
    assert (report.releases, report.live) == ([], 0)


def test_a_demoted_value_falls_back_to_the_last_that_passed_earns_nothing_and_is_not_tried_again(store):
    report = self_improve(store, config(domains={"d": domain(exam=0.3)}, ticks=3), propose=step_up)
    assert (statuses_of(store), xs(report)) == (["passed", "demoted"], [0.25] * 3)
    assert report.ticks[2].attempts[0].reason == "nothing new was proposed"
    assert snapshot(store).slots["knob"].mean_return == pytest.approx(12.5 / 3)


def test_exam_archive_makes_the_gate_bite(store):
    self_improve(store, config(), propose=step_up)
    examined = config(domains={"d": domain(exam=-0.8)})
    (tick,) = exam_archive(store, examined).ticks
    assert (tick.attempts, statuses_of(store), tick.numbers) == ((), ["demoted"], {"knob": {"x": 0}})
    assert "nothing to examine" in exam_archive(store, examined).stopped


@pytest.mark.parametrize(
    ("min_exam", "status", "start"),
    [(None, None, 0.25), ("flagged", None, 0), ("flagged", "flag", 0.25), ("passed", "flag", 0)],
)
def test_min_exam_is_the_bar_before_an_archived_value_becomes_a_prior(store, min_exam, status, start):
    self_improve(store, config(), propose=step_up, statuses=lambda value: {"audit": status})
    seen = []
    self_improve(store, config(min_exam=min_exam), propose=lambda request: seen.append(request.value))
    assert seen == [{"x": start}]


def test_a_users_slot_can_have_its_own_proposer_and_domains(store):
    specs = {"a": Spec(SPEC, propose=step_up, domains=["d"]), "b": Spec(SPEC, domains=["e"])}
    domains = {"d": domain("d", 0.8), "e": domain("e", -0.8)}
    (tick,) = self_improve(store, config(specs=specs, domains=domains), propose=lambda r: {"x": -0.5}).ticks
    assert tick.numbers == {"a": {"x": 0.25}, "b": {"x": -0.5}}


def test_a_value_that_no_longer_fits_its_spec_is_not_used(store):
    self_improve(store, config(), propose=step_up)
    narrower = config(specs={"knob": {"x": (0.1, 0, 0.2)}})
    assert xs(self_improve(store, narrower, propose=lambda request: None)) == [0.1]


def constant(value, seed):
    return 1


def test_a_run_on_problems_can_be_sent_to_a_worker(store):
    with prepare_run(store, config(domains={"d": ([("a", constant)], [("b", pow)])})) as run:
        assert pickle.loads(pickle.dumps(run)).setting == run.setting


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"domains": {"d": (hills("a"), hills("b")), "e": (hills("b"), hills("c"))}}, "share their name"),
        ({"config": {"seeds": [1], "val_seeds": [1]}}, "`seeds` and `val_seeds` overlap"),
        ({"domains": {"d": (hills("a"), [])}}, "one validation problem"),
        ({"domains": {"d": (hills("a"), ["text"])}}, "validation problem 1 is 'text'"),
        ({"slots": ["rules"]}, "only problems"),
        ({"slots": ["dial"]}, "Unknown slot 'dial'"),
        ({"specs": {"rules": SPEC}, "slots": ["selection"]}, "is an agent slot"),
        ({"specs": {"knob": Spec(SPEC, domains=["e"])}}, "names the domain 'e'"),
        ({"domains": {"t": (make_tasks(9), make_tasks(9, start=9))}}, "Nothing scores the slot 'knob'"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(store, keys, message):
    with pytest.raises(InputError, match=message):
        self_improve(store, config(**keys))
    assert not store.folder.exists()
