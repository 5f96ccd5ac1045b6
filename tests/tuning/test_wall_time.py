import time
from types import SimpleNamespace

import pytest

from apexflow import recursive_self_improve, self_improve
from apexflow.loop import runner
from apexflow.runtime.opening import prepare_run
from tests.world import World, offering

GOOD = "Always be GOOD."


def world_in(folder):
    return World(folder, tasks=100, base=0.1, effects={"GOOD": 0.7})


@pytest.mark.parametrize("improve", [self_improve, recursive_self_improve])
def test_a_run_stops_at_its_wall_time_and_the_next_goes_on_as_if_unbroken(tmp_path, monkeypatch, improve):
    whole, limited = world_in(tmp_path / "whole"), world_in(tmp_path / "limited")
    expected = improve(whole.store, propose=offering(GOOD))
    stops = 0
    while True:
        before, now = len(limited.requests), time.time()
        with monkeypatch.context() as patch:
            clock = SimpleNamespace(time=lambda b=before, now=now: now + 60 * (len(limited.requests) - b))
            patch.setattr(runner, "time", clock)
            report = improve(limited.store, limited.config(max_minutes=40), propose=offering(GOOD))
        assert len(limited.requests) - before <= 41
        if not report.out_of_time:
            break
        stops += 1
        assert "run the same command" in report.stopped
    assert stops >= 3
    assert report == expected
    assert len(limited.requests) == len(whole.requests)


@pytest.mark.parametrize(
    "change", [{"choices": ["right", "wrong"]}, {"audit": "contains"}, {"must_pass": "main.jsonl"}]
)
def test_a_new_contract_audit_or_must_pass_is_news_and_a_new_time_limit_is_not(tmp_path, change):
    def setting():
        with prepare_run(world.store, propose=offering()) as run:
            return run.setting

    world = world_in(tmp_path)
    before = setting()
    world.set(loop={"max_minutes": 5})
    assert setting() == before
    world.set(main=change)
    assert setting() != before
