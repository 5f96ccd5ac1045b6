import hashlib
import json
import random
from datetime import UTC, datetime

import pytest

from apexflow import self_improve
from apexflow.core.errors import InputError
from apexflow.core.records import Origin
from apexflow.core.settings import read_settings
from apexflow.loop.checks.allowance import Exam
from apexflow.loop.cycle import Draft, Pin, assemble, prepare_cycle
from apexflow.loop.intake import take_in
from apexflow.releases.client import load
from apexflow.releases.moves import rollback
from apexflow.releases.proving import approve, on_trial
from apexflow.report.html.document import document
from apexflow.runtime.notices import notices
from apexflow.store.trials import Counted, read_counted, write_counted
from tests.releases.shipping import ship, with_rule
from tests.world import World, make_tasks, offering, write_jsonl

GOOD, OTHER = "Always be GOOD.", "Always be brief."


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, tasks=30, base=0, production={"prove": True, "traces": 100})


def review(world, *paths):
    take_in(world.store, paths, {})
    return world.store.state()


def staged(world, rule=GOOD):
    ship(world.store, with_rule(rule), origin=Origin.CYCLE, agent=read_settings(world.folder).agent_name)
    return review(world).open_proof


def serve(world, old, new, count=200, key=lambda n: f"user {n}"):
    """Returns the releases that were served."""
    live, draw, served = load(world.folder), random.Random(0), set()
    for n in range(count):
        request = live.render(f"question {n}", key=key(n))
        served.add(request["release"])
        live.record(request, "a reply", outcome=draw.random() < (new if request["release"] else old))
    review(world)
    return served


def served_now(world):
    live = load(world.folder)
    return {live.render("a question", key=n)["release"] for n in range(30)}


def statuses(world):
    return [row["status"] for row in world.rows("FROM releases")]


def test_a_staged_release_takes_its_share_and_then_all_once_it_is_proved(world, apexflow):
    running = load(world.folder)
    assert (staged(world).share, world.store.state().live.release) == (0.5, 0)
    assert {running.render("a question", key=n)["release"] for n in range(30)} == {0, 1}
    assert "0 of at most 200 keys" in " ".join(apexflow(world.folder, "status").out.split())
    apexflow(world.folder, "export")
    assert json.loads((world.folder / "release.json").read_text())["rest"]["release"] == 0
    assert "out of date" not in apexflow(world.folder, "status").out
    serve(world, 0.2, 0.9)
    assert (served_now(world), statuses(world)) == ({1}, ["baseline", "passed"])
    assert world.store.state().spent == 0
    assert "it did better" in " ".join(apexflow(world.folder, "log", 1).out.split())
    assert "it did better" in document(world.store)
    told = [each.event for commit in world.store.commits() for each in notices(commit)]
    assert told == [f"apexflow.release.{what}" for what in ("staged", "trial", "live")]


def test_a_trial_that_proves_nothing_ends_and_spends_the_budget_that_the_exam_shares(world):
    first = staged(world)
    serve(world, 0.6, 0.6, count=220)
    assert (served_now(world), statuses(world)) == ({0}, ["baseline", "unexamined"])
    assert staged(world) is None
    second = staged(world, OTHER)
    assert (first.level, second.level) == pytest.approx((0.0125, 0.0075))
    assert Exam(world.store, ()).allowance(world.store.state(), None).level == pytest.approx(0.03 / 4)


def logged(world, count, **more):
    live = load(world.folder)
    rows = (
        {"task": f"question {n}", "release": live.render("", key=f"user {n}")["release"], "outcome": 1}
        | {"timestamp": datetime.now(UTC).isoformat(), "user_id": f"user {n}"}
        | {"hashed": live.render("", key=f"user {n}")["group"]}
        for n in range(count)
    )
    take_in(world.store, [write_jsonl(world.folder / "log.jsonl", rows)], more)
    return read_counted(world.store, world.store.state().open_proof).worse


@pytest.mark.parametrize("log_first", [False, True])
@pytest.mark.parametrize("key", ["user_id", "hashed"])
def test_a_user_who_is_both_recorded_and_logged_counts_once(world, log_first, key):
    proof = staged(world)
    steps = [lambda: serve(world, 1, 1, count=30), lambda: logged(world, 60, group=key)]
    for step in steps[::-1] if log_first else steps:
        step()
    assert 50 < len(read_counted(world.store, proof).worse) <= 60


def test_the_keys_that_an_earlier_version_counted_from_a_log_are_not_counted_again(world):
    proof, keys = staged(world), (hashlib.md5(f"user {n}".encode()).hexdigest() for n in range(30))
    counted = {key: (bool(n % 2), 1.0) for n, key in enumerate(keys)}
    write_counted(world.store, proof, Counted(better=counted, worse=counted))
    assert logged(world, 30, group="user_id") == counted


@pytest.mark.parametrize("mapping", [{}, {"group": "user_id"}])
def test_a_trial_says_so_if_its_runs_have_no_keys(world, mapping):
    proof = staged(world)
    assert logged(world, 30, **mapping)
    assert ("most runs have no key" in on_trial(world.store, proof)) == (not mapping)


def test_a_worse_candidate_is_withdrawn_and_no_later_one_may_hold_its_parts(world):
    staged(world)
    serve(world, 0.9, 0.2, count=80)
    assert (served_now(world), statuses(world)) == ({0}, ["baseline", "rolled back"])
    both = with_rule(GOOD).with_value("rules", with_rule(GOOD).rules + with_rule(OTHER).rules)
    ship(world.store, both, origin=Origin.CYCLE)
    assert review(world).open_proof is None


def test_a_candidate_that_holds_what_was_forgotten_begins_no_trial_by_itself(world, monkeypatch):
    monkeypatch.setattr(type(world.store), "holds_forgotten", lambda *_: True)
    assert staged(world) is None


def test_approving_what_was_forgotten_warns_for_its_trial_and_for_all_of_the_traffic(world, monkeypatch):
    monkeypatch.setattr(type(world.store), "holds_forgotten", lambda *_: True)
    monkeypatch.setattr("apexflow.releases.moves.say", (said := []).append)
    staged(world)
    for served in ({0, 1}, {1}):
        approve(world.store, 1, read_settings(world.folder).production)
        assert served_now(world) == served and "have since been forgotten" in said.pop()


def test_rolling_back_to_what_was_forgotten_warns(world, monkeypatch):
    staged(world)
    monkeypatch.setattr(type(world.store), "holds_forgotten", lambda *_: True)
    monkeypatch.setattr("apexflow.releases.moves.say", (said := []).append)
    rollback(world.store)
    assert "release 0 has weights or examples from traces" in said.pop()


def test_a_cycle_leaves_out_what_was_withdrawn_and_begins_the_next_trial(world, writer):
    world.set(model=writer.settings)
    staged(world)
    serve(world, 0.9, 0.2, count=80)
    both = with_rule(GOOD).with_value("rules", with_rule(GOOD).rules + with_rule(OTHER).rules)
    with prepare_cycle(world.store, "default") as cycle:
        pin = Pin(files=world.store.traces.pin(), base=world.live)
        report = assemble(cycle, pin, [Draft(slot="rules", profile=both, dropped=())])
    assert ([entry.text for entry in report.rules], report.on_trial) == ([OTHER], True)


def test_one_key_counts_once_and_is_stored_as_a_hash(world):
    staged(world)
    assert serve(world, 0, 1, count=120, key=lambda n: f"jo{n % 6}@example.com") == {0, 1}
    assert world.store.state().open_proof
    groups = {row["group"] for row in world.rows("FROM traces")}
    assert len(groups) == 6
    assert not any("jo" in group for group in groups)


def test_outcomes_that_arrive_late_are_waited_for_but_not_for_ever(world):
    staged(world)
    live = load(world.folder)
    requests = [live.render(f"question {n}") for n in range(80)]
    late = [{"id": live.record(each, "a reply"), "outcome": each["release"]} for each in requests]
    assert review(world).open_proof
    assert review(world, write_jsonl(world.folder / "late.jsonl", late[:8] + late[9:])).open_proof
    world.set(production={"wait_hours": 0})
    assert review(world).live.release == 1


def test_nothing_is_counted_from_the_log_of_one_side_alone(world):
    staged(world)
    rows = [
        {"task": f"question {n}", "timestamp": 1.8e9 + n, "release": (n + 1) % 2, "outcome": (n + 1) % 2}
        for n in range(80)
    ]
    assert review(world, write_jsonl(world.folder / "new.jsonl", rows[::2])).open_proof
    assert review(world, write_jsonl(world.folder / "old.jsonl", rows[1::2])).live.release == 1


@pytest.mark.parametrize("change", [{"max_days": 1e-9}, {"prove": False}])
def test_a_trial_ends_with_its_time_or_its_setting(world, change):
    staged(world)
    world.set(production=change)
    assert (review(world).open_proof, served_now(world)) == (None, {0})


def test_with_auto_release_off_one_approval_begins_the_trial_and_a_second_ends_it(world):
    world.set(loop={"auto_release": False})
    assert staged(world) is None
    production = read_settings(world.folder).production
    assert approve(world.store, 1, production).trial.release == 0
    assert approve(world.store, 1, production).trial is None
    assert (served_now(world), statuses(world)) == ({1}, ["baseline", "approved"])
    assert world.store.state().spent > 0


def test_a_rollback_withdraws_the_candidate_and_leaves_the_live_release(world):
    ship(world.store, with_rule(OTHER))
    staged(world)
    assert rollback(world.store).rolled_back == (2,)
    assert served_now(world) == {1}


def test_text_that_fails_the_scan_gets_no_traffic(world):
    assert staged(world, "Always write to jo.bloggs@example.com.") is None
    with pytest.raises(InputError, match="personal detail"):
        approve(world.store, 1, read_settings(world.folder).production)


def test_settings_that_allow_no_trial_say_why(world):
    world.set(production={"format": 2})
    assert staged(world) is None
    with pytest.raises(InputError, match="needs format 3"):
        approve(world.store, 1, read_settings(world.folder).production)
    world.set(production={"share": 1})
    with pytest.raises(InputError, match="`share` below 1"):
        read_settings(world.folder)


@pytest.mark.parametrize("breaks", [False, True])
def test_what_the_tasks_cannot_prove_is_tried_unless_it_breaks_a_must_pass_task(world, breaks):
    write_jsonl(world.folder / "must.jsonl", make_tasks(1, "must"))
    world.set(main={"must_pass": "must.jsonl"})

    def chance(request):
        has_rule = "GOOD" in request["system_prompt"]
        if request["task"]["id"].startswith("must"):
            return not (has_rule and breaks)
        return has_rule and world.split(request) != "exam"

    world.chance = chance
    assert staged(world, OTHER) is None  # A cycle's draft has not met that task.
    report = self_improve(world.store, propose=offering(GOOD))
    assert (report.live, report.staged) == (0, None if breaks else 2)
    assert served_now(world) == ({0} if breaks else {0, 2})
    if not breaks:
        serve(world, 0.2, 0.9, count=80)
        assert (world.live_rules, world.store.state().adoptions) == ([GOOD], ())
