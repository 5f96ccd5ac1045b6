import pytest

from apexflow import self_improve
from apexflow.core.state import State
from apexflow.loop.cycle import CycleReport
from apexflow.runtime.notices import conclusion
from tests.world import World, offering


def test_a_release_on_trial_is_live_only_for_its_share(tmp_path):
    world = World(tmp_path, base=0.05, effects={"GOOD": 0.8}, tasks=120, production={"share": 0.1})
    report = self_improve(world.store, propose=offering("Always be GOOD."))
    after = world.store.state()
    for result in (report, after.live):
        assert conclusion(result, State(), after)[1].startswith("Release 1 is live for 10% of the traffic.")


def test_a_run_says_why_it_took_a_tick_more_than_was_asked_for(tmp_path, caplog):
    def cancelled(request):
        raise KeyboardInterrupt

    world = World(tmp_path, tasks=120)
    with pytest.raises(KeyboardInterrupt):
        self_improve(world.store, world.config(ticks=3), propose=cancelled)
    before = world.store.state()
    with caplog.at_level("INFO", "apexflow"):
        report = self_improve(world.store, world.config(ticks=1), propose=offering())
    assert len(report.ticks) == 2 and "Tick 1 was cut off. It is finished first" in caplog.text
    assert "Tick 1 had been cut off" in conclusion(report, before, world.store.state())[1]


def test_a_cycle_that_stages_nothing_new_is_idle():
    report, staged = CycleReport.model_construct(release=1), State(releases=2)
    assert conclusion(report, State(), staged) == (False, "Release 1 is staged, with no exam yet.")
    idle, message = conclusion(report, staged, staged)
    assert idle and message.startswith("Nothing new is staged")


def test_a_run_that_stops_in_its_first_tick_does_not_claim_no_calls(tmp_path):
    world = World(tmp_path, tasks=120, loop={"max_cost": 1})
    world.answer = lambda request: {"output": "wrong", "cost": 0.1}
    report = self_improve(world.store, propose=offering("Always be GOOD."))
    message = conclusion(report, State(), world.store.state())[1]
    assert "Tick 1 is unfinished" in message and "0 calls" not in message
