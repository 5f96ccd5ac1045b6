import asyncio

from prefect.artifacts import Artifact

from apexflow.flows.recursive import recursive
from tests.world import World


def test_outer_rounds_run_as_a_flow_with_their_decisions_shown(tmp_path, prefect_server, apexflow):
    world = World(tmp_path / "rounds", tasks=100, loop={"slots": ["examples", "selection"], "budget": 240})
    report = apexflow(world.folder, "improve", "--outer-rounds", 2, "--json").json
    assert [tick["number"] for tick in report["ticks"]] == [1, 2]
    assert [(each["after_tick"], each["verdict"]) for each in report["rounds"]] == [
        (1, "reject"),
        (2, "reject"),
    ]
    assert report["policy"] == {"floor": 0.5, "grow": 0.5, "shrink": 0.5, "min_samples": 2}
    assert "archive is cold" in asyncio.run(Artifact.aget("rounds-policy")).data
    assert "archive is cold" in apexflow(world.folder, "status").out

    world.set(loop={"max_minutes": 1e-9})
    stopped = recursive(str(world.folder))
    assert (stopped.out_of_time, stopped.ticks, stopped.rounds) == (True, [], [])
