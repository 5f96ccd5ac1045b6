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
        assert conclusion(result, State(), after)[1].endswith("Release 1 is live for 10% of the traffic.")


def test_a_cycle_that_stages_nothing_new_is_idle():
    report, staged = CycleReport.model_construct(release=1), State(releases=2)
    assert conclusion(report, State(), staged) == (False, "Release 1 is staged, with no exam yet.")
    idle, message = conclusion(report, staged, staged)
    assert idle and message.startswith("Nothing new is staged")
