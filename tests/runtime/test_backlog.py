import asyncio
from pathlib import Path
from uuid import uuid4

from prefect import get_client
from prefect.client.schemas.objects import FlowRun

from apexflow.runtime.runner import drop_backlog

HERE = {"workspace": "/shop"}


class Server:
    """Only the scheduler can mark a run as its own, and it makes none in the past."""

    def __init__(self, runs):
        self.runs = runs

    async def read_flow_runs(self, **filters):
        async with get_client() as client:
            await client.read_flow_runs(**filters)
        return list(self.runs)

    async def delete_flow_run(self, key):
        self.runs = [run for run in self.runs if run.id != key]


def test_each_deployment_makes_up_one_missed_run_and_keeps_those_asked_for_by_hand(prefect_server):
    ingest, improve = uuid4(), uuid4()
    missed = [("1", ingest, True), ("2", improve, True), ("3", ingest, False), ("4", ingest, True)]
    server = Server(
        [
            FlowRun(name=name, flow_id=key, deployment_id=key, auto_scheduled=auto, parameters=HERE)
            for name, key, auto in missed
        ]
    )
    asyncio.run(drop_backlog(server, Path("/shop")))
    assert [run.name for run in server.runs] == ["2", "3", "4"]
    asyncio.run(drop_backlog(server, Path("/copy")))
    assert not server.runs, "a copy of the workspace starts none of the original's"
