import json

import pytest

from apexflow import SelfImproveConfig, Store, exam_archive, self_improve
from apexflow.core.errors import InputError, OutageError
from apexflow.loop.intake import take_in
from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules
from tests.world import PROMPT, World, make_tasks, offering, write_jsonl

GOOD, BETTER, IDLE = "Always be GOOD.", "Always be BETTER.", "Always be idle."


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, base=0.1, effects={"GOOD": 0.4, "BETTER": 0.4})


def test_a_planted_gain_goes_live_and_the_next_tick_builds_on_it(world):
    report = self_improve(world.store, world.config(ticks=2), propose=offering(GOOD, BETTER))
    assert [tick.verdicts for tick in report.ticks] == [{"rules/main": "adopt"}] * 2
    assert report.releases == [1, 2]
    assert world.live_rules == [GOOD, BETTER]
    assert world.live.setup.system_prompt.startswith(PROMPT)
    assert world.rows("SELECT number, status, live FROM releases") == [
        {"number": 0, "status": "baseline", "live": False},
        {"number": 1, "status": "passed", "live": False},
        {"number": 2, "status": "passed", "live": True},
    ]
    assert 0.75 < world.rows("SELECT measured FROM health WHERE live")[0]["measured"] <= 1


def test_changes_with_no_effect_are_archived_and_never_released(world):
    report = self_improve(
        world.store, world.config(ticks=5), propose=lambda request: [f"Rule {request.seed}."]
    )
    assert report.releases == []
    assert len(world.rows("FROM attempts")) == 5


def test_cost_is_the_calls_made_and_stays_within_the_budget(tmp_path):
    world = World(tmp_path, effects={"GOOD": 0.3}, domains=("main", "other"), agent={"concurrency": 4})
    config = world.config(slots=["rules", "principles"], budget=600, ticks=3)
    report = self_improve(world.store, config, propose=offering(GOOD))
    assert all(0 < tick.cost <= 600 for tick in report.ticks)
    assert len(world.requests) == report.cost
    assert all(sum(a.cost for a in tick.attempts) <= 600 for tick in report.ticks)


def test_the_same_seed_gives_the_same_report(tmp_path):
    def report(name, seed):
        world = World(tmp_path / name, effects={"GOOD": 0.3})
        trail = self_improve(world.store, world.config(ticks=2, seed=seed), propose=offering(GOOD, IDLE))
        return trail.model_dump_json()

    assert report("a", 1) == report("b", 1) != report("c", 2)


def test_the_agent_is_never_given_the_answer(world):
    self_improve(world.store, propose=offering(GOOD))
    assert set(world.requests[0]) == {"task", "system_prompt", "messages", "topology", "seed", "evaluation"}
    assert "right" not in json.dumps(world.requests)


def test_no_validation_or_exam_text_reaches_the_writer_or_a_profile(tmp_path):
    with FakeOllama(reply=lambda request: json.dumps(reply(request))) as server:

        def reply(request):
            return rules(GOOD) if "rules" in request["format"]["properties"] else {"principles": []}

        slots = ["rules", "principles", "examples"]
        world = World(tmp_path, effects={"GOOD": 0.4}, model={"host": server.host, "name": "writer"})
        held_out = [task["input"] for task in world.in_split("validation") + world.in_split("exam")]
        logs = [{"task": text.upper(), "output": "x", "outcome": n % 2} for n, text in enumerate(held_out)]
        logs += [
            {"task": f"a harmless request {n}", "actions": json.dumps({"q": text}), "outcome": n % 2}
            for n, text in enumerate(held_out)
        ]
        logs += [{"task": "an open complaint", "output": "sorry", "outcome": 1}]
        take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", logs)], {})
        self_improve(world.store, world.config(slots=slots, top_k=3, ticks=2))
    written = json.dumps(server.requests).lower()
    shown = json.dumps([request["messages"][:-1] for request in world.requests]).lower()
    assert "question about main" in written
    assert "an open complaint" in written
    assert "question about main" in shown
    assert not [text for text in held_out if text in written or text in shown]


def test_an_entry_from_a_task_that_is_held_out_later_is_dropped(tmp_path):
    world = World(tmp_path, loop={"slots": ["examples"]})
    world.chance = lambda request: 0.9 if len(request["messages"]) > 2 else 0.1
    self_improve(world.store)
    train, validation, exam = map(world.in_split, ("train", "validation", "exam"))
    moved = next(
        t
        for t in train
        if t["input"] in [e.input for e in (*world.live.examples.pool, *world.live.examples.fixed)]
    )
    train.remove(moved)
    world.requests.clear()
    report = self_improve(world.store, world.config(domains={"main": (train, validation, [*exam, moved])}))
    assert moved["input"] not in world.store.profile(report.ticks[0].working).model_dump_json()


def test_a_run_stops_when_every_task_already_passes(tmp_path):
    report = self_improve(World(tmp_path, base=1).store, SelfImproveConfig(ticks=5), propose=offering(GOOD))
    assert len(report.ticks) == 1
    assert "already passes" in report.stopped


def test_a_useless_rule_is_retired(world):
    world.answer = lambda r: {"output": "right" if int(r["seed"]) % 10 < 10 * world.chance(r) else "wrong"}
    world.effects = {"GOOD": 0.4, "idle": 0.3}
    self_improve(world.store, propose=offering(IDLE))
    assert world.live_rules == [IDLE]
    world.effects = {"GOOD": 0.4}
    world.set(agent={"version": "3"})
    self_improve(world.store, propose=offering())
    self_improve(world.store, propose=offering(GOOD))
    assert world.live_rules == [GOOD]


def test_an_outage_decides_nothing_and_the_work_goes_on_when_it_ends(tmp_path):
    unbroken = World(tmp_path / "unbroken", effects={"GOOD": 0.4})
    expected = self_improve(unbroken.store, propose=offering(GOOD))
    for at in (10, 55, 145, len(unbroken.requests) - 15):
        world = World(tmp_path / str(at), effects={"GOOD": 0.4})
        works = world.answer
        world.answer = lambda request, w=world, at=at, works=works: (
            works(request) if len(w.requests) < at else 1 / 0
        )
        with pytest.raises(OutageError, match="ZeroDivisionError"):
            self_improve(world.store, propose=offering(GOOD))
        assert world.rows("SELECT number FROM releases") == [{"number": 0}]
        assert world.rows("FROM attempts") == []
        world.answer, before = works, len(world.requests)
        report = self_improve(world.store, propose=offering(GOOD))
        assert report.ticks[0].checks == expected.ticks[0].checks
        assert len(world.requests) - before == len(unbroken.requests) - (at - 1)
        assert [commit.events.look.k for commit in world.store.journal if commit.events.look] == [1, 1]


def test_a_candidate_that_crashes_the_agent_is_not_adopted(world):
    works = world.answer
    world.answer = lambda request: 1 / 0 if "GOOD" in request["system_prompt"] else works(request)
    (attempt,) = self_improve(world.store, propose=offering(GOOD)).ticks[0].attempts
    assert attempt.verdict == "inconclusive"
    assert "ZeroDivisionError" in attempt.reason


def test_without_exam_tasks_adoptions_stay_unexamined_until_an_exam_is_given(tmp_path):
    simulated = World(tmp_path / "agent", effects={"GOOD": 0.4})
    splits = [make_tasks(100, start=start) for start in (0, 100, 200)]
    given = {"agent": simulated.agent, "prompt": PROMPT, "slots": ["rules"], "ticks": 1}
    store = Store(tmp_path / "bare")
    (tick,) = self_improve(
        store, SelfImproveConfig(domains={"main": splits[:2]}, **given), propose=offering(GOOD)
    ).ticks
    assert (tick.unexamined, tick.gate, tick.release) == (["rules/main"], "pass", None)
    assert exam_archive(store, SelfImproveConfig(domains={"main": splits}, **given)).releases == [1]
    assert (
        "nothing to examine"
        in exam_archive(store, SelfImproveConfig(domains={"main": splits}, **given)).stopped
    )


@pytest.mark.parametrize(("min_exam", "kept"), [(None, True), ("flagged", False), ("passed", False)])
def test_min_exam_sets_which_adoptions_a_tick_starts_from(world, min_exam, kept):
    config = world.config(domains={"main": (make_tasks(100), make_tasks(100, start=100))}, min_exam=min_exam)
    self_improve(world.store, config, propose=offering(GOOD))
    seen = []
    self_improve(world.store, config, propose=lambda request: seen.append(request.value))
    assert seen == [[GOOD] if kept else []]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"budget": 100}, "at least 120"),
        ({"slots": ["rule"]}, "Unknown slot 'rule'"),
        ({"domains": {"a": (make_tasks(20), make_tasks(20, start=19))}}, "overlap"),
        ({"domains": {"a": (make_tasks(20), make_tasks(2, start=20))}}, "too few tasks"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(world, keys, message):
    with pytest.raises(InputError, match=message):
        self_improve(world.store, world.config(**keys), propose=offering(GOOD))
    assert not world.store.folder.exists()


def failing_on(world, ids):
    works = world.answer
    world.answer = lambda request: 1 / 0 if request["task"]["id"] in ids else works(request)


def first_watched(world, count):
    self_improve(world.store, propose=offering())
    return [request["task"]["id"] for request in world.requests[:count]]


def test_a_few_tasks_that_always_fail_do_not_stop_the_loop_when_they_come_together(world, tmp_path):
    failing_on(world, first_watched(World(tmp_path / "twin"), 5))
    assert self_improve(world.store, propose=offering(GOOD)).releases == [1]


def test_many_tasks_that_always_fail_stop_the_run_and_are_named(world, tmp_path):
    failing_on(world, ids := first_watched(World(tmp_path / "twin"), 9))
    with pytest.raises(OutageError, match=f"Other tasks work.*{ids[0]}"):
        self_improve(world.store, propose=offering(GOOD))


def test_what_passed_before_survives_a_newcomer_that_is_demoted_beside_it(world):
    self_improve(world.store, propose=offering(GOOD))
    (world.folder / "prompt.md").write_text("A new prompt.")
    leaky = offering("Always be BETTER, and copy in jo.bloggs@example.com.")
    report = self_improve(world.store, propose=leaky)
    assert (report.ticks[0].verdicts, report.ticks[0].gate) == ({"rules/main": "adopt"}, "demote")
    assert report.total_gain == 0
    self_improve(world.store, propose=offering())
    assert world.live_rules == [GOOD]


def test_a_proposal_that_is_barred_is_said_to_be(world):
    self_improve(world.store, propose=offering(GOOD), statuses=lambda profile: {"audit": "failed"})
    (attempt,) = self_improve(world.store, propose=offering(GOOD)).ticks[0].attempts
    assert "harmful or rolled back before" in attempt.reason


def test_rules_and_harness_are_one_slot_and_each_caller_gets_its_own_spelling(tmp_path):
    world, twin = (World(tmp_path / name, effects={"GOOD": 0.4}) for name in "ab")
    asked = []
    for each, name in ((world, "harness"), (twin, "rules")):
        report = self_improve(
            each.store, each.config(slots=[name]), propose=lambda r: asked.append(r.slot) or [GOOD]
        )
        assert report.ticks[0].verdicts == {f"{name}/main": "adopt"}
    assert (asked, world.requests, world.live) == (["harness", "rules"], twin.requests, twin.live)
    (tick,) = self_improve(world.store, world.config(slots=["rules"]), propose=offering(IDLE)).ticks
    assert tick.why == {"rules": "little tried (1 of 2 attempts)"}
