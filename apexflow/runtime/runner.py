"""Registers a workspace's deployments on its own server, and starts their runs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from pkgutil import resolve_name

from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.responses import DeploymentResponse as DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import AutomationCore, ChangeFlowRunState, EventTrigger, Posture
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from apexflow.core.settings import Settings
from apexflow.core.values import digest
from apexflow.runtime.deployments import ENTRYPOINTS, OURS, schedules

POLL_SECONDS = 2
SILENCE = timedelta(seconds=100)
"""Three heartbeats."""
LEFT_ALONE = ("schedules", "tags", "concurrency_limit", "concurrency_options")
"""An update sends only the fields that are set."""


async def serve(
    workspace: Path, settings: Settings, ready: Callable[[list[DeploymentResponse]], None]
) -> None:
    # With no limit, because a rollback must not queue behind runs that wait for their turn.
    runner = Runner("apexflow", POLL_SECONDS, prefetch_seconds=1, limit=None, pause_on_shutdown=False)
    async with get_client() as client:
        await drop_backlog(client, workspace)
        await report_killed_runs(client, SILENCE)
        ready([await deploy(client, runner, workspace, settings, name) for name in ENTRYPOINTS])
    await runner.start()


async def deploy(
    client: PrefectClient, runner: Runner, workspace: Path, settings: Settings, name: str
) -> DeploymentResponse:
    """What the owner has set in the UI stays: schedules, pauses, parameters, tags and limits."""
    flow = resolve_name(ENTRYPOINTS[name])
    deployment = await flow.ato_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH)
    with suppress(ObjectNotFound):
        old = await client.read_deployment_by_name(deployment.full_name)
        deployment.paused = old.paused
        deployment.parameters = {k: v for k, v in old.parameters.items() if k in flow.parameters.properties}
    deployment.parameters = {**deployment.parameters, "workspace": str(workspace)}
    deployment.model_fields_set.difference_update(LEFT_ALONE)
    found = await client.read_deployment(await runner.aadd_deployment(deployment))
    await _set_schedules(client, found, schedules(settings, name))
    return await client.read_deployment(found.id)


async def _set_schedules(
    client: PrefectClient, found: DeploymentResponse, given: list[dict[str, str]]
) -> None:
    """A slug holds a hash of the setting, so an edit in the UI stays until apexflow.toml changes too."""
    wanted = {f"{OURS}{digest(each)[:8]}": CronSchedule(**each) for each in given}
    # Earlier versions gave theirs no slug.
    ours = [
        s for s in found.schedules if (s.slug.startswith(OURS) if s.slug else s.schedule in wanted.values())
    ]
    for each in ours:
        if not wanted.pop(each.slug or "", None):
            await client.delete_deployment_schedule(found.id, each.id)
    is_active = all(each.active for each in ours)
    new = [
        DeploymentScheduleCreate(schedule=cron, active=is_active, slug=slug) for slug, cron in wanted.items()
    ]
    if new:
        await client.create_deployment_schedules(found.id, new)


def schedule_lines(deployment: DeploymentResponse) -> Iterator[str]:
    for each in deployment.schedules:
        match timing := each.schedule:
            case CronSchedule():
                when = f'at "{timing.cron}", {timing.timezone or "UTC"} time'
            case IntervalSchedule():
                when = f"every {timing.interval}"
            case _:
                when = "by a recurrence rule"
        when += "" if (each.slug or "").startswith(OURS) else " (not from apexflow.toml)"
        if each.active and not deployment.paused:
            yield f"{deployment.name} runs {when}."
        else:
            yield f"{deployment.name} is paused in the UI, and does not run {when}."


async def drop_backlog(client: PrefectClient, workspace: Path) -> None:
    """Of the scheduled runs that were missed while nothing was serving, each deployment makes up only one.
    A copy of a workspace has the original's runs too, and must not start them."""
    late = {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": {"before_": datetime.now(UTC)}}
    runs = await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(late), sort=FlowRunSort.EXPECTED_START_TIME_ASC
    )
    missed = {run.id: run.deployment_id for run in runs if run.auto_scheduled and not run.run_count}
    overtaken = missed.keys() - {deployment: run for run, deployment in missed.items()}.values()
    for run in runs:
        if run.id in overtaken or run.parameters.get("workspace") != str(workspace):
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
    crash = ChangeFlowRunState(
        state=StateType.CRASHED, message="The run stopped responding. Choose Retry to finish it."
    )
    await client.create_automation(AutomationCore(name=name, trigger=trigger, actions=[crash]))
