"""A run that the writer has read becomes an exam task."""

import json

import pytest

from apexflow import exam_archive, self_improve
from apexflow.core.evidence import Method
from apexflow.core.examples import Entry, Source
from apexflow.ingest.forgetting import forget
from apexflow.loop.cycle import prepare_cycle, run_cycle
from apexflow.loop.intake import take_in
from apexflow.loop.steps import Steps
from apexflow.store import shown
from tests.releases.shipping import ship
from tests.world import World, make_tasks, offering, write_jsonl

GOOD, OKAY = "Always be GOOD.", "Always be OKAY."


@pytest.fixture
def world(tmp_path, writer):
    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1, "OKAY": 0.5}, model=writer.settings)
    world.later = next(t for t in make_tasks(20, start=100) if world.split({"task": t}) == "exam")
    logs = [
        {"task": "Be GOOD, always.", "outcome": 0},
        {"id": "ann-7", "task": world.later["input"], "outcome": 0},
    ]
    take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", logs)], {})
    return world


def stage(world):
    with prepare_cycle(world.store, Method.DEFAULT) as opened:
        assert run_cycle(opened, Steps()).rules


def adopt(world):
    self_improve(world.store, statuses=lambda _: {"own": "flag"})
    assert world.store.state().adoptions


def add_the_task(world):
    write_jsonl(world.folder / "main.jsonl", [*world.tasks["main"], world.later])


def next_rules(world):
    [tick] = self_improve(world.store, propose=offering()).ticks
    return [rule.text for rule in world.store.profile(tick.working).rules], " ".join(tick.notes)


@pytest.mark.parametrize("write", [stage, adopt, lambda world: self_improve(world.store)])
@pytest.mark.parametrize("becomes_a_task", [True, False])
def test_what_is_not_live_yet_is_dropped(world, writer, write, becomes_a_task):
    write(world)
    assert world.later["input"] in json.dumps(writer.requests)
    if becomes_a_task:
        add_the_task(world)
    rules, notes = next_rules(world)
    is_dropped = becomes_a_task and write in (stage, adopt)
    assert (rules, "cannot be tried" in notes) == ([GOOD] * (not is_dropped), is_dropped)


def test_the_writer_is_not_reminded_of_it_and_may_write_it_again(world, writer):
    adopt(world)
    add_the_task(world)
    assert "cannot be tried" in exam_archive(world.store).stopped
    writer.requests.clear()
    self_improve(world.store)
    assert "It was kept" not in json.dumps(writer.requests)
    assert next_rules(world) == ([GOOD], "")


def test_the_live_rule_that_it_replaced_comes_back(world, writer):
    self_improve(world.store, propose=offering(OKAY))
    rule = {"rule": GOOD, "replaces": [world.live.rules[0].id], "runs": [1]}
    writer.fault = lambda _: json.dumps({"rules": [rule]})
    adopt(world)
    add_the_task(world)
    assert next_rules(world)[0] == [OKAY] and not world.store.state().adoptions


def test_a_forgotten_run_is_known_by_its_hash(world):
    stage(world)
    forget(world.store, ["ann-7"], None, None)
    assert "ann-7" not in world.store.shown.path.read_text()
    add_the_task(world)
    assert next_rules(world)[0] == []


def test_a_later_reading_for_the_same_words_adds_to_the_first(world):
    stage(world)
    others = [{"task": f"Be GOOD, {'ab' * n}.", "outcome": 0, "timestamp": "2030-01-01"} for n in range(250)]
    take_in(world.store, [write_jsonl(world.folder / "more.jsonl", others)], {})
    stage(world)
    [runs] = world.store.shown.read().values()
    assert "ann-7" in runs and len(runs) > 2


def test_the_oldest_entries_go_unless_they_are_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(shown, "MOST_ENTRIES", 1)
    record = shown.Shown(tmp_path)
    for name in ("waiting", "old", "new"):
        record.add({name: ["a"]}, keep={"waiting"})
    assert [*record.read()] == ["waiting", "new"]


def test_a_live_rule_that_cites_the_new_task_is_left_out_and_the_owner_is_told(world):
    (run,) = world.store.traces.fetch(["ann-7"])
    rule = Entry(text=GOOD, sources=[Source(trace=run.id, input_hash=run.input_hash)])
    self_improve(world.store, propose=offering())
    ship(world.store, world.store.profile(world.store.release("live").profile).with_value("rules", (rule,)))
    assert next_rules(world) == ([GOOD], "")
    add_the_task(world)
    rules, notes = next_rules(world)
    assert rules == [] and "goes on without 1 of the entries of release 1" in notes
