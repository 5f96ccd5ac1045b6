"""An edit of the prompt, and a new version of the agent."""

import pytest

from apexflow import self_improve
from apexflow.releases.moves import approve, rollback
from tests.world import PROMPT, World, make_tasks, offering, set_baseline, write_jsonl

GOOD = "Always be GOOD."


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, tasks=200, base=0.3, effects={"GOOD": 0.5, "RUDE": -0.5, "BETTER": 0.2})
    assert self_improve(world.store, propose=offering(GOOD)).live == 1
    world.requests.clear()
    return world


def edit(world, text, *rules):
    (world.folder / "prompt.md").write_text(text)
    return self_improve(world.store, propose=offering(*rules)).ticks[0]


def test_an_idle_edit_goes_live_with_all_that_was_learned_and_no_exam_task(world):
    tick = edit(world, "A new prompt.")
    assert (tick.live, world.live.prompt, world.live_rules) == (2, "A new prompt.", [GOOD])
    assert "is live as release 2" in tick.notes[0] and tick.cost == len(world.requests) <= 1500
    assert "exam" not in map(world.split, world.requests)


def test_a_harmful_edit_waits_is_tested_once_and_can_be_approved(world, apexflow):
    assert "it is worse" in edit(world, "Be RUDE.").notes[0]
    world.requests.clear()
    assert edit(world, "Be RUDE.").live == 1 and world.live.prompt == PROMPT
    assert not any("RUDE" in request["system_prompt"] for request in world.requests)
    assert [row["status"] for row in world.rows("FROM releases")] == ["baseline", "passed", "unexamined"]
    few = write_jsonl(world.folder / "few.jsonl", make_tasks(5))
    assert "Release 2 has that edit" in apexflow(world.folder, "eval", few).err
    approve(world.store, 2)
    assert (world.live.prompt, world.live_rules) == ("Be RUDE.", [GOOD])


def test_a_waiting_edit_is_offered_with_its_loss_and_only_while_the_file_holds_it(world, apexflow):
    edit(world, "Be RUDE.")
    status = apexflow(world.folder, "status").out
    assert "`apexflow approve 2`" in status and "Its test gave -" in status
    (world.folder / "prompt.md").write_text(PROMPT)
    assert "approv" not in apexflow(world.folder, "status").out


def test_a_good_prompt_from_python_is_offered_although_no_file_holds_it(world, apexflow):
    world.set(loop={"auto_release": False})
    self_improve(world.store, world.config(prompt="Be BETTER."), propose=offering())
    assert "`apexflow approve 2`" in apexflow(world.folder, "status").out


def test_a_waiting_edit_follows_what_is_learned_later(world):
    world.effects |= {"GOOD": 0.2, "BETTER": 0.5}
    assert edit(world, "Be RUDE.", "Always be BETTER.").live == 3
    assert edit(world, "Be RUDE.").live == 3
    approve(world.store, "latest")
    assert world.live.prompt == "Be RUDE." and "Always be BETTER." in world.live_rules


def test_no_edit_goes_live_by_itself_with_auto_release_off(world):
    world.set(loop={"auto_release": False})
    assert edit(world, "Be BETTER.").live == 1 and world.live.prompt == PROMPT


def test_an_edit_that_breaks_the_agent_or_a_must_pass_task_waits(world):
    write_jsonl(world.folder / "must.jsonl", [{"id": "vital", "input": "the vital one", "expected": "right"}])
    world.set(main={"must_pass": "must.jsonl"})

    def answer(request):
        broken = request["task"]["id"] == "vital" and "Forget" in request["system_prompt"]
        return 1 / 0 if "Crash" in request["system_prompt"] else {"output": "wrong" if broken else "right"}

    world.answer = answer
    assert "breaks must-pass task vital" in edit(world, "Forget.").notes[0]
    assert edit(world, "Crash.").live == 1


def test_an_edit_that_was_rolled_back_stays_back(world):
    edit(world, "A new prompt.")
    rollback(world.store)
    assert edit(world, "A new prompt.").live == 1


def test_eval_says_that_an_edit_is_in_no_release(world, apexflow):
    (world.folder / "prompt.md").write_text("A new prompt.")
    few = write_jsonl(world.folder / "few.jsonl", make_tasks(5))
    assert "prompt.md differs from the prompt of release 1" in apexflow(world.folder, "eval", few).err


@pytest.mark.parametrize(("effect", "rules"), [(0.5, [GOOD]), (0, [GOOD]), (-0.3, [])])
def test_after_a_new_version_what_was_learned_stays_live_unless_it_harms(world, effect, rules):
    world.effects["GOOD"] = effect
    world.set(agent={"version": "2"})
    self_improve(world.store, world.config(slots=["principles"]), propose=offering())
    assert world.live_rules == rules


def test_with_no_tasks_an_edit_goes_live_unexamined(tmp_path):
    store = World(tmp_path).store
    set_baseline(store, "One.")
    assert "no tasks to test it on" in set_baseline(store, "Two.")[0]
    assert store.profile(store.release("live").profile).prompt == "Two."


def test_an_edit_waits_while_the_agent_answers_everything_with_an_apology(world):
    world.answer = lambda request: {"output": "Sorry, something went wrong."}
    assert "may have been down" in edit(world, "Be RUDE.").notes[0] and world.live.prompt == PROMPT


def test_a_merge_conflict_waits_and_can_be_read(world, apexflow):
    tick = edit(world, "<<<<<<< HEAD\nBe brief.\n=======\nBe long.\n>>>>>>> other\n")
    assert "merge conflict" in tick.notes[0] and world.live.prompt == PROMPT
    assert "+Be long." in apexflow(world.folder, "diff", 1, 2).out


def test_an_edit_that_wrecks_one_domain_waits_although_it_gains_in_all(tmp_path):
    world = World(tmp_path, tasks=100, domains=("orders", "returns", "billing"))
    world.chance = lambda r: ("NEW" in r["system_prompt"]) != r["task"]["id"].startswith("billing")
    self_improve(world.store, propose=offering())
    tick = edit(world, "A NEW prompt.")
    assert tick.live == 0 and "it is worse in billing" in tick.notes[0]
