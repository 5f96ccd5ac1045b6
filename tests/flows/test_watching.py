import os
import time

import pytest

from apexflow import load
from apexflow.core.errors import InputError
from apexflow.flows.ingest import ingest
from apexflow.ingest.finding import find_logs
from apexflow.ingest.ingest import ingest as ingest_files
from apexflow.runtime.home import KEPT_DAYS, home
from apexflow.runtime.watch import take_in_watched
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


def outcomes(world):
    return {row["task"]: row["outcome"] for row in world.rows("SELECT task, outcome FROM traces")}


def test_a_busy_file_that_cannot_be_read_is_not_taken_for_no_news_and_fails_the_second_run(world):
    busy = write_jsonl(world.folder / "logs" / "a.jsonl", [{"frage": "wo", "stars": 1}])
    assert ingest(str(world.folder), return_state=True).message.endswith("1 file could not be read yet.")
    write_jsonl(busy, [{"frage": "wo", "stars": 1}] * 2)
    with pytest.raises(InputError, match=r"a\.jsonl"):
        take_in_watched(world.store)


@pytest.mark.parametrize("rotated", ["a.jsonl.1", "a.jsonl-20260131", "a.jsonl.2026-01-31_23"])
def test_the_last_runs_of_a_rotated_log_are_read(world, rotated):
    log(world, "a.jsonl", "one")
    take_in_watched(world.store)
    (path := log(world, "a.jsonl", "one", "two")).rename(path.with_name(rotated))
    log(world, "a.jsonl", "three")
    assert take_in_watched(world.store).added == 2


def test_a_score_that_comes_before_its_run_is_applied_when_the_run_comes(world):
    world.settings["schedule"].pop("map.outcome")
    world.set()
    logs, runs = world.folder / "logs", [{"id": name, "task": name} for name in "ab"]
    write_jsonl(logs / "runs.jsonl", runs[:1])
    write_jsonl(logs / "scores.jsonl", [{"id": "a", "outcome": 1}, {"id": "b", "outcome": 0}])
    assert take_in_watched(world.store).set_aside == 1
    assert take_in_watched(world.store).set_aside == 0, "it is not read again until something is new"
    write_jsonl(logs / "runs.jsonl", runs)
    take_in_watched(world.store)
    assert outcomes(world) == {"a": 1, "b": 0}


def test_a_rotated_file_of_scores_does_not_undo_a_later_score(world):
    world.settings["schedule"].pop("map.outcome")
    world.set()
    logs = world.folder / "logs"
    write_jsonl(logs / "runs.jsonl", [{"id": "a", "task": "a"}])
    for name, outcome in (("judge.jsonl", 1), ("user.jsonl", 0)):
        write_jsonl(logs / name, [{"id": "a", "outcome": outcome}])
        take_in_watched(world.store)
    (logs / "judge.jsonl").rename(logs / "judge.jsonl.1")
    take_in_watched(world.store)
    assert outcomes(world) == {"a": 0}


def test_the_latest_score_wins_however_often_its_log_is_rotated(world):
    world.settings["schedule"].pop("map.outcome")
    world.set()
    logs = world.folder / "logs"
    write_jsonl(logs / "runs.jsonl", [{"id": "a", "task": "a"}])
    for number, outcome in ((2, 1), (1, 0)):
        age(path := write_jsonl(logs / "scores.jsonl", [{"id": "a", "outcome": outcome}]), number)
        take_in_watched(world.store)
        path.rename(logs / f"scores.jsonl.{number}")
    (logs / "scores.jsonl.2").rename(logs / "scores.jsonl.3")
    take_in_watched(world.store)
    assert outcomes(world) == {"a": 0}


@pytest.mark.parametrize("scores", [(0, 1, 0), (0, 0, 1)])
@pytest.mark.parametrize("is_read_live", [False, True])
def test_a_dated_log_may_give_a_score_that_an_earlier_day_gave(world, scores, is_read_live):
    world.settings["schedule"].pop("map.outcome")
    world.set()
    logs = world.folder / "logs"
    write_jsonl(logs / "runs.jsonl", [{"id": "a", "task": "a"}])
    for day, outcome in enumerate(scores, 1):
        path = write_jsonl(logs / "scores.jsonl", [{"id": "a", "outcome": outcome}])
        if is_read_live and day == 1:
            take_in_watched(world.store)
        path.rename(logs / f"scores.jsonl-2026010{day}")
        take_in_watched(world.store)
        assert outcomes(world) == {"a": outcome}
    assert ingest_files(world.store.traces, [logs], {}).updated == 0


@pytest.mark.parametrize("ends", [(".10.gz", ".2", ""), ("-20251231", "-20260101", "")])
def test_the_rotations_of_a_log_are_read_from_the_oldest_on_whatever_their_times(world, ends):
    paths = [log(world, f"a.jsonl{end}", "one") for end in ends]
    for number, path in enumerate(paths):
        age(path, 100 + number)
    for given in ([world.folder / "logs"], [world.folder / "logs/*"], paths[::-1]):
        assert find_logs(given, world.store.folder, None)[0] == paths


def test_scores_whose_runs_never_come_fail_no_later_ingest(world):
    world.settings["schedule"].pop("map.outcome")
    world.set()
    write_jsonl(world.folder / "logs" / "runs.jsonl", [{"id": "a", "task": "a"}])
    score = {"id": "f", "run_id": "b", "trace_id": "b", "key": "correct", "score": 1, "feedback_source": {}}
    age(write_jsonl(world.folder / "logs" / "feedback.jsonl", [score]), 3600)
    assert take_in_watched(world.store).early_scores
    live = load(world.folder)
    live.record(live.render("hello"), "an answer", outcome=1)
    assert [take_in_watched(world.store).refused for _ in range(2)] == [(), ()]


def test_the_half_written_last_row_of_a_table_waits(world):
    (table := world.folder / "logs" / "a.csv").write_text("task,stars\non")
    assert [take_in_watched(world.store).added for _ in range(2)] == [0, 0]
    table.write_text("task,stars\none,1\ntwo,0.")
    assert take_in_watched(world.store).added == 1
    table.write_text("task,stars\none,1\ntwo,0.75")
    take_in_watched(world.store)
    age(table, 3600)
    take_in_watched(world.store)
    assert outcomes(world) == {"one": 1, "two": 0.75} and len(world.rows("FROM traces")) == 2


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
    assert sent[-2:] == ["apexflow.release.rolled-back", "apexflow.run.failed"]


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


def test_a_folder_that_is_gone_holds_up_no_other(world):
    world.set(schedule={"watch": ["gone", "logs"]})
    log(world, "a.jsonl", "one")
    with pytest.raises(InputError, match="gone does not exist"):
        take_in_watched(world.store)
    assert len(world.rows("FROM traces")) == 1
