"""Artifacts and events: a view of the store. Each run adds a version under the same keys."""

import uuid
from itertools import islice

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from apexflow.core.policy import Recursion
from apexflow.core.progress import say
from apexflow.core.records import Move, Tick
from apexflow.loop.cycle import CycleReport
from apexflow.report.archive import archive_page, health_page, topology_page
from apexflow.report.cycle import cycle_page
from apexflow.report.markdown import to_markdown
from apexflow.report.page import Page
from apexflow.report.releases import log_page
from apexflow.report.ticks import budget_table, outcome, policy_page, tick_page
from apexflow.runtime.deployments import slug
from apexflow.runtime.last_cycle import keep_cycle, last_cycle
from apexflow.runtime.notices import mark_announced, notices, unannounced
from apexflow.store.store import Store

DESCRIPTIONS = {
    "health": "Each release's measured score, beside its health.",
    "archive": "The latest attempts, rejected ones too.",
    "release": "What a release changed, and the evidence for it.",
    "topology": "The graph that the agent follows.",
    "tick": "What a tick tried and decided, and where its calls went.",
    "policy": "Each round's search for a better rule to move the budget by.",
    "cycle": "What a cycle drew from the traces.",
}


def publish(store: Store, news: Tick | CycleReport | Move | Recursion) -> None:
    if isinstance(news, Recursion):
        add_artifact(store, "policy", policy_page(news.rounds))
        return
    _add_overview(store, "live" if isinstance(news, Move) else "latest")
    if isinstance(news, Tick):
        say(f"Tick {news.number}: {outcome(news)}.")
        _add_tick(store, news)
    if isinstance(news, CycleReport):
        keep_cycle(store, news)
        add_artifact(store, "cycle", cycle_page(news))
    _emit_events(store)


def announce(store: Store, news: object) -> None:
    """For what was committed with no tick or cycle to publish it. `news` is only for the cache key."""
    commits = [commit for commit in unannounced(store) if any(notices(commit))]
    if commits:
        _add_overview(store, "live" if commits[-1].events.move else "latest")
    _emit_events(store)


def rebuild(store: Store, ticks: int) -> None:
    _add_overview(store, "latest")
    for tick in reversed(list(islice(store.ticks(), ticks))):
        _add_tick(store, tick)
    if report := last_cycle(store):
        add_artifact(store, "cycle", cycle_page(report))
    recursions = (each.recursion for each in store.events())
    if rounds := next((each.rounds for each in recursions if each and each.rounds), None):
        add_artifact(store, "policy", policy_page(rounds))
    _emit_events(store)


def _add_overview(store: Store, which: str) -> None:
    release = store.release(which)
    add_artifact(store, "health", health_page(store))
    add_artifact(store, "archive", archive_page(store))
    add_artifact(store, "release", log_page(store, [release.number]))
    add_artifact(
        store, "topology", topology_page(release.number, store.profile(release.profile).setup.topology)
    )


def _add_tick(store: Store, tick: Tick) -> None:
    add_artifact(store, "tick", [*tick_page(tick), budget_table(tick)])


def add_artifact(store: Store, name: str, page: Page) -> None:
    create_markdown_artifact(to_markdown(page), f"{slug(store.workspace)}-{name}", DESCRIPTIONS[name])


def _emit_events(store: Store) -> None:
    """An event's id comes from its commit, so the server drops one that two runs both send."""
    name, commits = slug(store.workspace), unannounced(store)
    for commit in commits:
        for notice in notices(commit):
            emit_event(
                notice.event,
                resource={
                    "prefect.resource.id": f"apexflow.{name}.release.{notice.release}",
                    "prefect.resource.name": f"{name} release {notice.release}",
                    "apexflow.workspace": name,
                },
                payload={**notice.model_dump(exclude={"event"}), "time": commit.time.isoformat()},
                id=uuid.uuid5(uuid.NAMESPACE_URL, f"{name} {commit.time} {notice.event} {notice.release}"),
            )
    if commits:
        mark_announced(store, commits[-1])
