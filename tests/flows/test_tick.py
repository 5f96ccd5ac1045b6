"""What Prefect adds to a tick. tests/runtime/test_ui.py has the graph, and Retry from the UI."""

import pytest
from prefect import flow

from apexflow import self_improve
from apexflow.core.errors import LimitReached
from apexflow.flows.tick import exam, improve
from apexflow.loop.runner import Runner
from apexflow.tasks.step import Tasks
from tests.world import World


@pytest.fixture
def twins(tmp_path, writer):
    return [World(tmp_path / n, base=0.2, effects={"GOOD": 0.5}, model=writer.settings) for n in "ab"]


def test_the_flow_decides_as_the_library_does(twins):
    world, twin = twins
    report = improve(str(world.folder))
    assert report.live == 1 and report == self_improve(twin.store)


def test_a_flow_that_runs_out_of_time_in_a_step_completes_and_the_next_goes_on(twins, monkeypatch):
    def check_time(runner):
        if len(world.requests) > 10:
            raise LimitReached.of("`max_minutes`")

    world, twin = twins
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "check_time", check_time)
        stopped = improve(str(world.folder), return_state=True)
    assert stopped.is_completed() and stopped.result().out_of_time and "max_minutes" in stopped.message
    assert self_improve(world.store) == self_improve(twin.store)
    assert len(world.requests) == len(twin.requests)


def test_a_flow_stops_at_max_cost_whichever_of_its_tasks_spends_it(twins):
    world, _ = twins
    world.answer = lambda request: {"output": "wrong", "cost": 1}
    world.set(loop={"max_cost": 12, "slots": ["rules", "examples"]})
    stopped = improve(str(world.folder), return_state=True)
    assert stopped.is_completed() and "max_cost" in stopped.message and len(world.requests) == 12


def test_a_retry_reads_back_the_result_of_every_step(twins, monkeypatch):
    world, twin = twins
    states, results = [], Tasks._results
    monkeypatch.setattr(Tasks, "_results", lambda self, ended: states.extend(ended) or results(self, ended))
    reports = []

    @flow(retries=1)
    def failing_at_its_end(workspace):
        states.clear()
        reports.append(improve.fn(workspace).result())
        assert len(reports) == 2

    failing_at_its_end(str(world.folder))
    assert len(states) > 15 and {state.name for state in states} == {"Cached"}
    assert reports == [self_improve(twin.store)] * 2


def test_an_exam_with_nothing_to_search_for_releases_what_was_adopted(twins):
    world, _ = twins
    no_exam = world.config(domains={"main": (world.in_split("train"), world.in_split("validation"))})
    assert self_improve(world.store, no_exam).ticks[0].unexamined
    assert exam(str(world.folder)).releases == [1]
