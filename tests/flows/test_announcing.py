import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter
from prefect.settings import PREFECT_API_URL, temporary_settings

from apexflow import recursive_self_improve, self_improve
from apexflow.cli.prefect_home import announce
from apexflow.core.errors import InputError
from apexflow.flows.artifacts import artifacts
from apexflow.flows.cycle import cycle
from apexflow.flows.tick import exam, improve
from apexflow.ingest.forgetting import forget
from apexflow.models.programs import free_port
from apexflow.releases import moves
from apexflow.runtime import home
from apexflow.tasks import artifacts as steps
from tests.slots.scripted import trace
from tests.world import World, make_tasks, offering, write_jsonl


@pytest.fixture
def events(monkeypatch):
    sent, emit = [], steps.emit_event
    monkeypatch.setattr(steps, "emit_event", lambda name, **rest: sent.append(emit(name, **rest)))
    return sent


@pytest.fixture
def world(tmp_path):
    """Improved from Python, so that Prefect has seen none of it."""
    world = World(tmp_path / tmp_path.name, effects={"GOOD": 0.6}, loop={"auto_release": False})
    self_improve(world.store, propose=offering("Always be GOOD."))
    return world


def versions(world, name):
    key = f"{steps.slug(world.folder)}-{name}"
    with get_client(sync_client=True) as client:
        return client.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": [key]}))


def test_artifacts_are_rebuilt_from_the_store(world):
    artifacts(str(world.folder))
    found = {name: versions(world, name) for name in ("health", "archive", "release", "topology", "tick")}
    assert {len(each) for each in found.values()} == {1}
    assert "Always be GOOD" in found["release"][0].data and "no graph applies" in found["topology"][0].data


def test_artifacts_are_renewed_before_the_runs_that_made_them_are_deleted(world, monkeypatch):
    exam(str(world.folder), only_if_new=True)
    before = len(versions(world, "tick"))
    with monkeypatch.context() as patch:
        patch.setattr(home, "HISTORY_DAYS", 0)
        assert not exam(str(world.folder), only_if_new=True).ticks
    exam(str(world.folder), only_if_new=True)
    assert len(versions(world, "tick")) == before + 1


def test_the_cycle_and_the_policy_are_rebuilt_too_but_nothing_that_was_forgotten(tmp_path, writer):
    world = World(tmp_path / tmp_path.name, tasks=120, model=writer.settings)
    recursive_self_improve(world.store, propose=offering(), outer_rounds=1)
    world.store.traces.add([trace("bad", outcome=0)])
    cycle(str(world.folder))
    artifacts(str(world.folder))
    first, rebuilt = versions(world, "cycle")
    assert first.data == rebuilt.data and len(versions(world, "policy")) == 1
    forget(world.store, ["bad"], None, None)
    artifacts(str(world.folder))
    assert len(versions(world, "cycle")) == 2


def test_each_move_is_announced_once_even_if_the_server_was_down(world, events, capsys):
    moves.approve(world.store)
    with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{free_port()}/api"}):
        announce(world.store)
    assert "could not be told" in capsys.readouterr().err and not events
    moves.rollback(world.store)
    announce(world.store)
    announce(world.store)
    told = [(event.event.removeprefix("apexflow.release."), event.payload["release"]) for event in events]
    assert told == [("staged", 1), ("live", 1), ("rolled-back", 1)]
    assert ["release 0 has gone live" in event.payload["message"] for event in events] == [True, True, False]
    assert len(versions(world, "health")) == 1


@pytest.mark.parametrize("broken", ["main.jsonl", "data/journal/00000001.json"])
def test_a_failed_run_is_an_event_that_quotes_nothing(world, events, broken):
    (world.folder / broken).parent.mkdir(parents=True, exist_ok=True)
    (world.folder / broken).write_text("private words")
    with pytest.raises(InputError):
        improve(str(world.folder))
    assert [(each.event, each.payload["message"]) for each in events] == [
        ("apexflow.run.failed", "A run of improve has failed. Its page in Prefect says why.")
    ]


def test_a_run_that_finds_no_settings_is_an_event_too(world, events):
    (world.folder / "apexflow.toml").unlink()
    with pytest.raises(InputError):
        improve(str(world.folder))
    assert [each.event for each in events] == ["apexflow.run.failed"]


def test_a_demotion_is_an_event(tmp_path, writer, events):
    world = World(tmp_path, base=0.8, model=writer.settings)
    helps = {"train": 1, "validation": 1, "exam": 0}
    world.chance = lambda r: helps[world.split(r)] if "GOOD" in r["system_prompt"] else 0.5
    improve(str(tmp_path))
    assert [event.event for event in events] == ["apexflow.profile.demoted"]


def test_an_edited_prompt_is_an_event_even_if_no_tick_follows(tmp_path, events):
    world = World(tmp_path, tasks=120)
    exam(str(tmp_path))
    (world.folder / "prompt.md").write_text("Edited.")
    assert not exam(str(tmp_path)).ticks
    assert [(event.event, event.payload["release"]) for event in events] == [("apexflow.release.live", 1)]


def test_a_run_is_idle_until_something_is_new(tmp_path, writer):
    world = World(tmp_path, model=writer.settings)
    assert improve(str(tmp_path), only_if_new=True).ticks
    calls = len(world.requests), len(writer.requests)
    writer.answer = lambda path, body: (503, {"error": "down"})
    assert not improve(str(tmp_path), only_if_new=True).ticks
    del writer.answer
    assert (len(world.requests), len(writer.requests)) == calls
    write_jsonl(tmp_path / "main.jsonl", make_tasks(410))
    assert improve(str(tmp_path), only_if_new=True).ticks


def test_a_scheduled_exam_looks_again_only_once_and_sends_what_is_waiting(world, events):
    assert exam(str(world.folder), only_if_new=True).ticks
    assert exam(str(world.folder), only_if_new=True).stopped.startswith("Nothing new")
    (home.home(world.store) / "announced").unlink()
    events.clear()
    assert not exam(str(world.folder), only_if_new=True).ticks and events
