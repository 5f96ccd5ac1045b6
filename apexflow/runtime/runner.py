"""Registers a workspace's deployments on its own server, and starts their runs."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from pkgutil import resolve_name
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import AutomationCore, ChangeFlowRunState, EventTrigger, Posture
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from apexflow.core.settings import Settings
from apexflow.runtime.deployments import ENTRYPOINTS, schedules

POLL_SECONDS = 2
SILENCE = timedelta(seconds=100)
"""Three heartbeats."""


async def serve(workspace: Path, settings: Settings, ready: Callable[[dict[str, UUID]], None]) -> None:
    # With no limit, because a rollback must not queue behind runs that wait for their turn.
    runner = Runner("apexflow", POLL_SECONDS, prefetch_seconds=1, limit=None, pause_on_shutdown=False)
    async with get_client() as client:
        await drop_backlog(client)
        await report_killed_runs(client, SILENCE)
    deployments = {}
    for name, entrypoint in ENTRYPOINTS.items():
        deployment = await resolve_name(entrypoint).ato_deployment(
            name,
            parameters={"workspace": str(workspace)},
            schedules=[CronSchedule(**each) for each in schedules(settings, name)],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        deployments[name] = await runner.aadd_deployment(deployment)
    ready(deployments)
    await runner.start()


async def drop_backlog(client: PrefectClient) -> None:
    """Of the scheduled runs that were missed while nothing was serving, each deployment makes up only one."""
    late = {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": {"before_": datetime.now(UTC)}}
    runs = await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(late), sort=FlowRunSort.EXPECTED_START_TIME_ASC
    )
    missed = [run for run in runs if run.auto_scheduled and not run.run_count]
    latest = {run.deployment_id: run for run in missed}
    for run in missed:
        if run is not latest[run.deployment_id]:
            await client.delete_flow_run(run.id)


async def report_killed_runs(client: PrefectClient, silence: timedelta) -> None:
    """A run that was killed would show as Running for ever, and so could not be retried."""
    name = "Mark killed runs as crashed"
    for old in await client.read_automations_by_name(name):
        if old.trigger.model_dump().get("within") == silence:
            return
        await client.delete_automation(old.id)
    trigger = EventTrigger(
        posture=Posture.Proactive,
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        for_each={"prefect.resource.id"},
        within=silence,
    )
    crash = ChangeFlowRunState(state=StateType.CRASHED, message="The run went silent. Retry finishes it.")
    await client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[crash]))
