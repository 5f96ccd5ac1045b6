from contextlib import contextmanager

import pytest

from apexflow.core.errors import OutageError
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_ticks
from apexflow.runtime.idle import is_known_idle, open_and_note
from apexflow.tasks import step
from tests.fake_ollama import FakeOllama
from tests.world import World, make_tasks, write_jsonl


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
