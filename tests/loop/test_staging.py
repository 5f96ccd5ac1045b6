import pytest

from apexflow import exam_archive, self_improve
from apexflow.report.html.document import document
from apexflow.report.ticks import run_page
from tests.world import World, make_tasks, offering, write_jsonl

GOOD = "Always be GOOD."


def helping_outside_the_exam(folder, tasks):
    world = World(folder, tasks=tasks)
    world.chance = lambda request: "GOOD" in request["system_prompt"] and world.split(request) != "exam"
    return world


@pytest.fixture
def world(tmp_path):
    return helping_outside_the_exam(tmp_path, 30)


def test_what_few_tasks_cannot_prove_is_staged_once_and_can_be_read_and_approved(world, apexflow):
    report = self_improve(world.store, world.config(ticks=2), propose=offering(GOOD))
    assert (report.releases, report.staged, report.live) == ([], 1, 0)
    assert "To prove +10 points takes about 4" in " ".join(map(str, run_page(world.store, report)))
    assert self_improve(world.store, propose=offering(GOOD)).staged == 1
    rows = world.rows("SELECT status, gain IS NULL AS unproved FROM releases WHERE number > 0")
    assert rows == [{"status": "unexamined", "unproved": True}]
    assert GOOD in apexflow(world.folder, "diff").out
    assert "adopted rules on main, on validation; +100 points" in apexflow(world.folder, "log", 1).out
    assert "is staged, and is not proved" in document(world.store)
    assert apexflow(world.folder, "approve").status == 0
    assert (world.live_rules, world.store.state().adoptions) == ([GOOD], ())
    assert world.rows("FROM releases")[1]["status"] == "approved"


def test_what_was_staged_is_still_proved_once_there_are_tasks_enough(world):
    self_improve(world.store, propose=offering(GOOD))
    write_jsonl(world.folder / "main.jsonl", make_tasks(120))
    world.chance = lambda request: "GOOD" in request["system_prompt"]
    report = exam_archive(world.store)
    assert (report.releases, report.staged, report.live) == ([2], None, 2)


def test_what_a_check_held_back_is_not_staged(world):
    report = self_improve(world.store, propose=offering(GOOD), statuses=lambda profile: {"audit": "hmm"})
    assert world.store.state().adoptions
    assert (report.staged, world.store.state().releases) == (None, 1)


def test_nothing_is_staged_where_the_exam_is_large_enough_to_decide(tmp_path):
    world = helping_outside_the_exam(tmp_path, 300)
    assert self_improve(world.store, propose=offering(GOOD)).staged is None
    assert world.store.state().adoptions


def test_a_script_that_approves_after_every_run_ships_nothing_unproved(world, apexflow):
    world.set(loop={"auto_release": False})
    assert self_improve(world.store, propose=offering("Always be GOOD.")).staged
    assert apexflow(world.folder, "approve").status == 0 and world.live_rules == []
    assert apexflow(world.folder, "approve", "LATEST").status == 0 and world.live_rules == []
    assert apexflow(world.folder, "approve", 1).status == 0 and world.live_rules
