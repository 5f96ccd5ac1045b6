import os
import time

import pytest

from apexflow import load
from apexflow.core.errors import InputError
from apexflow.flows.ingest import ingest
from apexflow.runtime.home import KEPT_DAYS, home
from apexflow.tasks import artifacts
from tests.releases.shipping import ship, with_rule
from tests.world import World, write_jsonl


@pytest.fixture
def world(tmp_path):
    (tmp_path / "logs").mkdir()
    return World(tmp_path, tasks=10, schedule={"watch": "logs", "map.outcome": "stars"})


def log(world, name, *tasks):
    return write_jsonl(world.folder / "logs" / name, [{"task": task, "stars": 0} for task in tasks])


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_only_new_and_changed_files_are_read(world):
    assert ingest(str(world.folder), return_state=True).name == "Idle"
    log(world, "a.jsonl", "one")
    log(world, "b.jsonl", "two")
    assert ingest(str(world.folder)).failures == 2
    log(world, "b.jsonl", "two", "three")
    again = ingest(str(world.folder))
    assert (again.read, again.added) == (2, 1)
    assert ingest(str(world.folder)).read == 0


def test_a_broken_file_holds_up_no_other_and_is_reported_once_it_has_settled(world):
    log(world, "a.jsonl", "one")
    broken = world.folder / "logs" / "b.parquet"
    broken.write_bytes(b"PAR1 and no more")
    assert ingest(str(world.folder)).added == 1
    age(broken, 3600)
    log(world, "c.jsonl", "four")
    with pytest.raises(InputError, match=r"b\.parquet"):
        ingest(str(world.folder))
    assert {row["task"] for row in world.rows("SELECT task FROM traces")} == {"one", "four"}


def test_a_broken_file_does_not_silence_a_rollback(world, monkeypatch):
    sent = []
    monkeypatch.setattr(artifacts, "emit_event", lambda name, **rest: sent.append(name))
    ship(world.store, with_rule("Harmful."), share=0.5)
    live = load(world.folder)
    for request in (live.render(f"question {n}") for n in range(80)):
        live.record(request, "an answer", outcome=request["release"] == 0)
    (broken := world.folder / "logs" / "b.parquet").write_bytes(b"PAR1 and no more")
    age(broken, 3600)
    with pytest.raises(InputError, match=r"b\.parquet"):
        ingest(str(world.folder))
    assert sent[-1] == "apexflow.release.rolled-back"


def test_watching_the_workspace_itself_is_refused(world):
    world.set(schedule={"watch": "."})
    with pytest.raises(InputError, match="own tasks"):
        ingest(str(world.folder))


def test_results_are_kept_in_the_workspace_and_expire(world):
    ingest(str(world.folder))
    [old] = (home(world.store) / "results").iterdir()
    age(old, KEPT_DAYS * 86400 + 60)
    ingest(str(world.folder))
    [new] = (home(world.store) / "results").iterdir()
    assert new != old and any(new.iterdir())


def test_a_mistyped_workspace_is_not_created(tmp_path):
    with pytest.raises(InputError, match=r"has no apexflow\.toml"):
        ingest(str(tmp_path / "typo"))
    assert not (tmp_path / "typo").exists()
