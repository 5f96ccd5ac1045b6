"""The deployments, described once for `serve` and for prefect.yaml. This file imports no Prefect."""

import re
from pathlib import Path
from typing import Any

import yaml
from tzlocal import get_localzone_name

from apexflow.core.settings import FILE, Settings, read_settings

POOL = "apexflow"
OURS = "apexflow-toml-"
"""Begins the slug of a schedule that `serve` has taken from the settings."""
ENTRYPOINTS = {
    "ingest": "apexflow.flows.ingest.ingest",
    "cycle": "apexflow.flows.cycle.cycle",
    "tick": "apexflow.flows.tick.tick",
    "improve": "apexflow.flows.tick.improve",
    "recursive": "apexflow.flows.recursive.recursive",
    "exam": "apexflow.flows.tick.exam",
    "approve": "apexflow.flows.releases.approve",
    "rollback": "apexflow.flows.releases.rollback",
    "artifacts": "apexflow.flows.artifacts.artifacts",
}
HEADER = f"""\
# For a Prefect server of your own. `apexflow serve` does not need this file.
#   prefect work-pool create {POOL} --type process
#   prefect deploy --all
#   prefect worker start --pool {POOL}
# After you change [schedule] or [production], or move the workspace: apexflow serve --yaml > prefect.yaml
"""


def slug(workspace: Path) -> str:
    """The workspace's name, in the letters that an artifact's key may have."""
    return "-".join(re.findall("[a-z0-9]+", workspace.name.lower())) or "workspace"


def schedules(settings: Settings, flow: str) -> list[dict[str, str]]:
    if flow not in settings.crons:
        return []
    timezone = settings.schedule.timezone or get_localzone_name() or "UTC"
    return [{"cron": settings.crons[flow], "timezone": timezone}]


def prefect_yaml(workspace: Path) -> str:
    """Names start with the workspace's, so that several agents can share a server."""
    workspace = workspace.resolve()
    settings = read_settings(workspace) if (workspace / FILE).exists() else Settings()
    deployments: list[dict[str, Any]] = [
        {
            "name": f"{slug(workspace)}-{flow}",
            "entrypoint": entrypoint,
            "parameters": {"workspace": str(workspace)},
            "work_pool": {"name": POOL, "job_variables": {"working_dir": str(workspace)}},
            "schedules": schedules(settings, flow),
        }
        for flow, entrypoint in ENTRYPOINTS.items()
    ]
    project = {"name": slug(workspace), "pull": [], "deployments": deployments}
    return HEADER + yaml.safe_dump(project, sort_keys=False, allow_unicode=True, width=1000)
