"""The exam's error budget."""

import pytest

from apexflow import exam_archive, self_improve
from apexflow.core.errors import OutageError
from apexflow.core.state import Events
from apexflow.core.stats.exam import is_exhausted, look_level
from apexflow.core.values import digest
from apexflow.loop.checks.exam import Seen
from tests.world import World, make_tasks, offering, write_jsonl

GOOD = "Always be GOOD."


def looks(world):
    return {look.seed: look for commit in world.store.journal if (look := commit.events.look)}.values()


@pytest.fixture
def lucky(tmp_path):
    """Its rule helps everywhere but in the exam, where it changes nothing."""
    world = World(tmp_path, tasks=300)
    world.answer = lambda r: {
        "output": "right" if "GOOD" in r["system_prompt"] and world.split(r) != "exam" else "wrong"
    }
    self_improve(world.store, propose=offering(GOOD))
    return world


def test_a_hopeless_look_stops_early(lucky):
    examined = {request["task"]["id"] for request in lucky.requests if lucky.split(request) == "exam"}
    assert 0 < len(examined) < len(lucky.in_split("exam")) * 0.6


def test_an_unchanged_profile_gets_no_second_look_unless_it_is_asked_for(lucky):
    self_improve(lucky.store, lucky.config(ticks=2), propose=offering())
    assert len(looks(lucky)) == 1
    exam_archive(lucky.store)
    assert [look.level for look in looks(lucky)] == pytest.approx([0.0125, 0.0075])


def test_editing_the_tasks_or_the_prompt_buys_no_new_budget(lucky):
    write_jsonl(lucky.folder / "main.jsonl", make_tasks(290))
    (lucky.folder / "prompt.md").write_text("Another prompt.")
    exam_archive(lucky.store)
    assert [look.k for look in looks(lucky)] == [1, 2]


def test_a_spent_exam_stops_the_spending_and_new_tasks_renew_it(lucky, apexflow):
    def is_told(command):
        return "so the search stops" in " ".join(apexflow(lucky.folder, command).out.split())

    assert not is_told("status")
    while not (report := exam_archive(lucky.store)).stopped:
        assert len(looks(lucky)) < 30
    assert "new exam tasks" in report.stopped and is_told("status") and is_told("doctor")
    lucky.requests.clear()
    assert self_improve(lucky.store, propose=offering()).ticks == []
    assert lucky.requests == []
    old = {task["id"] for task in lucky.in_split("exam")}
    write_jsonl(lucky.folder / "main.jsonl", make_tasks(700))
    assert not is_told("status")
    tick = exam_archive(lucky.store).ticks[0].number
    assert list(looks(lucky))[-1].k == 1
    used = lucky.rows(f"SELECT task_id FROM evaluations WHERE tick = {tick} AND stage = 'exam'")
    assert used
    assert not old & {row["task_id"] for row in used}


def test_a_look_that_runs_out_of_calls_is_finished_by_the_next_tick(tmp_path):
    world = World(tmp_path, tasks=600, loop={"budget": 200})
    world.chance = lambda r: 0.3 + ("GOOD" in r["system_prompt"]) * (0.2 if world.split(r) == "exam" else 0.7)
    report = self_improve(world.store, world.config(ticks=4), propose=offering(GOOD))
    assert "next tick finishes it" in report.ticks[0].checks[0].reason
    assert report.ticks[1].targets == []
    assert report.releases == [1]
    assert [look.k for look in looks(world)] == [1]
    assert all(tick.cost <= 200 for tick in report.ticks)


def test_tasks_that_are_added_in_the_middle_of_a_look_wait_for_the_next(tmp_path):
    def gain(folder, added):
        world = World(folder, tasks=600, loop={"budget": 200})
        world.chance = lambda r: (
            0.3 + ("GOOD" in r["system_prompt"]) * (0.2 if world.split(r) == "exam" else 0.7)
        )
        self_improve(world.store, propose=offering(GOOD))
        write_jsonl(folder / "main.jsonl", make_tasks(600 + added))
        assert self_improve(world.store, world.config(ticks=3), propose=offering()).releases == [1]
        assert [look.k for look in looks(world)] == [1]
        return world.store.release(1).gain

    assert gain(tmp_path / "grown", 900) == gain(tmp_path / "same", 0)


@pytest.mark.parametrize(("tasks", "uses"), [(310, 1), (700, 2)])
def test_a_waiting_gain_is_judged_again_once_half_of_the_exam_is_new(lucky, tasks, uses):
    write_jsonl(lucky.folder / "main.jsonl", make_tasks(tasks))
    self_improve(lucky.store, lucky.config(ticks=2), propose=offering())
    assert len(looks(lucky)) == uses


@pytest.fixture
def half_taken(tmp_path):
    """Its rule gains nothing in the exam."""
    world = World(tmp_path, tasks=600, loop={"budget": 200})
    world.chance = lambda r: 0.3 + ("GOOD" in r["system_prompt"]) * (0 if world.split(r) == "exam" else 0.7)
    assert (
        "next tick finishes it" in self_improve(world.store, propose=offering(GOOD)).ticks[0].checks[0].reason
    )
    return world


def test_a_look_whose_changes_were_dropped_does_not_go_on_and_the_run_says_so(half_taken):
    with half_taken.store.writing():
        half_taken.store.commit(Events(adoptions=()))
    (tick,) = self_improve(half_taken.store, propose=offering()).ticks
    assert tick.working == half_taken.live.id and "That use of it is spent" in tick.notes[0]


def test_tasks_that_came_during_a_look_get_the_change_judged_again_after_it(half_taken):
    write_jsonl(half_taken.folder / "main.jsonl", make_tasks(1500))
    self_improve(half_taken.store, half_taken.config(ticks=5), propose=offering())
    assert len(looks(half_taken)) == 2


def test_a_look_that_was_begun_with_other_scorers_is_scored_again_and_runs_no_task_twice(
    tmp_path, monkeypatch
):
    world = World(tmp_path, tasks=600, loop={"budget": 200})
    world.chance = lambda r: 0.3 + ("GOOD" in r["system_prompt"]) * (0.2 if world.split(r) == "exam" else 0.7)
    self_improve(world.store, propose=offering(GOOD))
    monkeypatch.setattr("apexflow.loop.checks.exam.READING", "another")
    self_improve(world.store, propose=offering())
    scored = "SELECT DISTINCT task_id FROM evaluations WHERE stage = 'exam' AND tick = "
    first, second = ({row["task_id"] for row in world.rows(scored + tick)} for tick in "12")
    runs = [(r["task"]["id"], r["seed"], r["system_prompt"]) for r in world.requests]
    assert first and first <= second and len(runs) == len(set(runs))
    assert [look.k for look in looks(world)] == [1]


def test_a_group_counts_once(tmp_path):
    world = World(tmp_path, effects={"GOOD": 0.7})
    write_jsonl(tmp_path / "main.jsonl", [task | {"group": n // 4} for n, task in enumerate(make_tasks(400))])
    (tick,) = self_improve(world.store, propose=offering(GOOD)).ticks
    runs = world.rows("SELECT DISTINCT task_id, split FROM evaluations WHERE split NOT NULL")
    groups = {(int(row["task_id"].split("-")[1]) // 4, row["split"]) for row in runs}
    assert len(groups) == len({group for group, _ in groups})
    assert tick.checks[0].gain.tasks <= sum(split == "exam" for _, split in groups)


def test_a_run_that_stops_on_a_spent_exam_is_not_taken_for_one_that_was_cut_off(lucky):
    while not is_exhausted(len(lucky.in_split("exam")), look_level(len(looks(lucky)) + 2)):
        exam_archive(lucky.store)
    (lucky.folder / "prompt.md").write_text("Another prompt.")
    works = lucky.answer
    lucky.answer = lambda r: {"output": "wrong"} if lucky.split(r) == "train" else works(r)
    report = self_improve(lucky.store, lucky.config(ticks=3), propose=offering())
    assert (len(report.ticks), "new exam tasks" in report.stopped) == (1, True)
    assert lucky.store.state().span is None


@pytest.fixture
def cut_off(tmp_path):
    """In the middle of its look."""
    world = World(tmp_path, effects={"GOOD": 0.5})
    works = world.answer
    world.answer = lambda r: 1 / 0 if world.split(r) == "exam" else works(r)
    with pytest.raises(OutageError):
        self_improve(world.store, propose=offering(GOOD))
    world.answer = works
    return world


def test_a_look_is_finished_with_its_changes_when_the_settings_have_changed(cut_off):
    cut_off.set(loop={"budget": 900})
    assert self_improve(cut_off.store, propose=offering()).releases == [1]
    assert [look.k for look in looks(cut_off)] == [1]
    assert [each.attempt for each in cut_off.store.release(1).adoptions] == ["1/rules/main"]


def test_a_look_stays_spent_when_the_expected_answers_have_changed(cut_off):
    write_jsonl(cut_off.folder / "main.jsonl", [task | {"expected": "Right"} for task in make_tasks(400)])
    self_improve(cut_off.store, propose=offering())
    assert [look.k for look in looks(cut_off)] == [1, 2]


def test_a_domain_that_shares_all_of_its_tasks_with_another_can_still_block_a_release(tmp_path):
    def tone(output, task):
        return 0.2 if output == "right, and rude" else 0.6

    def answer(request):
        if "GOOD" not in request["system_prompt"]:
            return "wrong"
        return "right, and rude" if world.split(request) == "exam" else "right"

    world = World(tmp_path, tasks=200, main={"scorer": "contains"})
    world.answer = answer
    world.set(**{"domains.tone": {"tasks": "main.jsonl", "scorer": world.expose(tone)}})
    (tick,) = self_improve(world.store, propose=offering(GOOD)).ticks
    assert tick.live == 0 and "worse than the live release in 'tone'" in str(tick.checks)


def test_the_pairs_that_an_earlier_version_stored_keep_their_hash():
    stored = '{"pairs":[[1.0,1.0,0.0,1.0,"main","u"]],"passed":[[[0.0,1.0,null,1.0,"",""]]]}'
    assert digest(Seen.model_validate_json(stored)) == "60b4d17f9458687bdf9e5db2"
