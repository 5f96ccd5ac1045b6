"""Artifacts: a versioned view of the store. Each run adds a version under the same keys."""

import re

from prefect.artifacts import create_markdown_artifact

from apexflow.layers.cycle import CycleReport
from apexflow.report.archive import archive_page, health_page, topology_page
from apexflow.report.cycle import cycle_page
from apexflow.report.markdown import to_markdown
from apexflow.report.page import Page
from apexflow.report.releases import log_page
from apexflow.report.ticks import budget_table, tick_page
from apexflow.store.records import Move, Tick
from apexflow.store.store import Store
from apexflow.tasks.step import step


@step("artifacts", "artifacts")
def publish(store: Store, news: Tick | CycleReport | Move) -> None:
    release = store.release("live" if isinstance(news, Move) else "latest")
    pages: dict[str, Page] = {
        "health": health_page(store),
        "archive": archive_page(store),
        "release": log_page(store, [release.number]),
        "topology": topology_page(release.number, store.profile(release.profile).topology),
    }
    if isinstance(news, Tick):
        pages["tick"] = [*tick_page(news), budget_table(news)]
    if isinstance(news, CycleReport):
        pages["cycle"] = cycle_page(news)
    for name, page in pages.items():
        create_markdown_artifact(to_markdown(page), key=f"{slug(store)}-{name}")


def slug(store: Store) -> str:
    return "-".join(re.findall("[a-z0-9]+", store.workspace.name.lower())) or "workspace"
