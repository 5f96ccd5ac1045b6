from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from apexflow import self_improve
from apexflow.core.errors import OutageError
from apexflow.core.evidence import Method
from apexflow.core.progress import listen
from apexflow.loop.cycle import prepare_cycle, run_cycle
from apexflow.loop.intake import take_in
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_ticks
from apexflow.runtime.idle import is_known_idle, open_and_note
from apexflow.tasks import step
from tests.fake_ollama import FakeOllama
from tests.fake_service import FakeService, completion, in_turn
from tests.runtime.workplace import until
from tests.world import Said, World, make_tasks, offering, write_jsonl


def test_an_idle_workspace_is_known_as_such_with_its_models_down(tmp_path):
    (rubric := tmp_path / "rubric.md").write_text("It is right.")
    judged = {"scorer": "judge", "rubric": "rubric.md", "trust_judge": True}
    with FakeOllama(lambda request: '{"reason": "", "meets_rubric": false}') as server:
        model, loop = {"host": server.host, "name": "writer"}, {"slots": ["examples"], "budget": 400}
        world = World(tmp_path, tasks=120, main=judged, model=model, loop=loop)
        assert not is_known_idle(world.store)
        with open_and_note(world.store, None) as run:
            assert not is_known_idle(world.store)
            run_ticks(run, run.planner.open_range(1), Steps())
    assert is_known_idle(world.store)
    for path in (rubric, tmp_path / "prompt.md"):
        text = path.read_text()
        path.write_text("Edited.")
        assert not is_known_idle(world.store)
        path.write_text(text)
    assert is_known_idle(world.store)
    write_jsonl(tmp_path / "main.jsonl", make_tasks(121))
    assert not is_known_idle(world.store)


def test_a_cycle_and_a_tick_are_no_news_to_each_other_but_a_changed_outcome_is(tmp_path, writer):
    def night():
        with prepare_cycle(world.store, Method.DEFAULT, is_scheduled=True) as opened:
            run_cycle(opened, Steps())
        if is_known_idle(world.store):
            return "idle"
        with open_and_note(world.store, None) as run:
            run_ticks(run, run.planner.open_range(1), Steps())
        return "busy"

    def log(outcome):
        rows = [{"id": "a", "task": "my bell", "outcome": 0}, {"id": "b", "task": "hi", "outcome": outcome}]
        take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", rows)], {})

    world = World(tmp_path, tasks=60, model=writer.settings, loop={"budget": 120, "top_k": 1})
    log(1)
    assert [night(), night()] == ["busy", "idle"]
    log(0)
    assert not is_known_idle(world.store)


def test_a_run_that_waited_for_its_turn_reads_the_files_again(tmp_path):
    def improve():
        with listen(said):
            self_improve(world.store, propose=offering())

    world, said = World(tmp_path, tasks=60), Said()
    (tmp_path / "prompt.md").write_text("A draft.")
    with ThreadPoolExecutor() as pool:
        with world.store.one_run():
            run = pool.submit(improve)
            until(lambda: any("Waiting" in line for line in said))
            (tmp_path / "prompt.md").write_text("Final.")
        run.result()
    assert world.live.prompt == "Final."


@pytest.mark.parametrize(
    ("scheduled", "outages", "opens"), [(True, 2, True), (True, 3, False), (False, 1, False)]
)
def test_only_a_scheduled_run_waits_for_its_models(monkeypatch, scheduled, outages, opens):
    monkeypatch.setattr(step, "is_scheduled", lambda: scheduled)
    monkeypatch.setattr(step, "RETRY_SECONDS", [0, 0])
    left, entered = list(range(outages)), []

    @contextmanager
    def opening():
        if left:
            raise OutageError(f"Down {left.pop()}.")
        yield "run"

    with pytest.raises(OutageError, match="Later" if opens else "Down 0"), step.patiently(opening) as run:
        entered.append(run)
        raise OutageError("Later outages are the tasks' to retry.")
    assert entered == ["run"] * opens


def test_a_night_on_which_the_writer_never_answered_is_tried_again(tmp_path):
    with FakeService(in_turn(completion("", "content_filter"))) as service:
        world = World(tmp_path, tasks=60, model={"url": service.url, "name": "big"}, loop={"budget": 120})
        with open_and_note(world.store, None) as run:
            run_ticks(run, run.planner.open_range(1), Steps())
    assert not is_known_idle(world.store)


def test_a_cycle_ships_no_edit_while_the_tasks_are_away(tmp_path, writer):
    world = World(tmp_path, tasks=60, model=writer.settings)
    self_improve(world.store, propose=offering())
    take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", [{"task": "my bell", "outcome": 0}])], {})
    (tmp_path / "main.jsonl").unlink()
    (tmp_path / "prompt.md").write_text("Edited.")
    with prepare_cycle(world.store, Method.DEFAULT) as opened:
        run_cycle(opened, Steps())
    assert world.store.state().releases > 1 and world.live.prompt != "Edited."
