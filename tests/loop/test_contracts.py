"""The domains change while a release holds replies to their contracts."""

import pytest

from apexflow import self_improve
from apexflow.core.contract import Contract
from apexflow.core.topology import Topology
from tests.releases.shipping import ship
from tests.world import World, offering


def held_to(tmp_path, domain, *choices):
    """The agent gives the tasks' label once a rule teaches it, and its contract allows it."""
    world = World(tmp_path, tasks=100, agent={"follows_graph": True})

    def answer(request):
        allowed = request["topology"]["contracts"].get("main", {}).get("choices", ["right"])
        return {"output": "right" if "GOOD" in request["system_prompt"] and "right" in allowed else "old"}

    world.answer = answer
    self_improve(world.store, propose=offering())
    graph = Topology(stages=[["code"], ["verify"]], contracts={domain: Contract(choices=choices)})
    ship(world.store, world.store.profile(world.store.release(0).profile).with_value("topology", graph))
    return world


def test_a_new_label_can_be_learned(tmp_path):
    world = held_to(tmp_path, "main", "old")
    report = self_improve(world.store, propose=offering("Always be GOOD."))
    assert "rules out 'right'" in " ".join(report.ticks[0].notes)
    live = world.store.profile(world.store.release("live").profile)
    assert report.live == 2 and live.setup.topology.contracts["main"].choices == ("right",)


@pytest.mark.parametrize(("domain", "is_told"), [("main", False), ("before", True)])
def test_a_contract_that_fits_stays_and_one_of_a_lost_domain_is_pointed_out(tmp_path, domain, is_told):
    world = held_to(tmp_path, domain, "old", "right")
    (tick,) = self_improve(world.store, propose=offering()).ticks
    assert tick.working == world.store.release("live").profile
    assert ("there is no such domain now" in " ".join(tick.notes)) == is_told
