"""Artifacts and events: a view of the store. Each run adds a version under the same keys."""

import uuid
from datetime import datetime
from itertools import islice

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from apexflow.core.policy import Recursion
from apexflow.core.progress import say
from apexflow.core.records import Move, Tick
from apexflow.loop.cycle import CycleReport
from apexflow.releases.history import histories
from apexflow.report.archive import archive_page, releases_page
from apexflow.report.cycle import cycle_page
from apexflow.report.graph import topology_page
from apexflow.report.markdown import to_markdown
from apexflow.report.page import Page
from apexflow.report.releases import log_page
from apexflow.report.summary import summary_page, waiting_releases
from apexflow.report.ticks import budget_table, outcome, policy_page, tick_page
from apexflow.runtime.advice import page_in_ui
from apexflow.runtime.deployments import slug
from apexflow.runtime.home import mark_rebuilt
from apexflow.runtime.last_cycle import keep_cycle, last_cycle
from apexflow.runtime.notices import Notice, has_news, mark_announced, notices, since_then, unannounced
from apexflow.store.store import Store

DESCRIPTIONS = {
    "health": "Each release's measured score, and its H.",
    "archive": "The latest attempts, rejected ones too.",
    "release": "What is live, what waits, and the evidence for each.",
    "topology": "The steps that the agent takes.",
    "tick": "What a tick tried and decided, and where its calls went.",
    "policy": "Each round's search for a better rule to move the budget by.",
    "cycle": "What a cycle drew from the traces.",
}


class Artifacts:
    """Each opens with where the workspace stands now."""

    def __init__(self, store: Store) -> None:
        self.store, self.all_of = store, histories(store)
        self.summary = summary_page(store, all_of=self.all_of)

    def add(self, name: str, page: Page) -> None:
        key = f"{slug(self.store.workspace)}-{name}"
        create_markdown_artifact(to_markdown(page_in_ui([*self.summary, *page])), key, DESCRIPTIONS[name])

    def overview(self) -> None:
        store = self.store
        live = self.store.release("live")
        state = self.store.state()
        on_trial = [store.release(proof.release)] if (proof := state.open_proof) else []
        shown = [*on_trial, *waiting_releases(self.all_of, state), live]
        self.add("health", releases_page(store, self.all_of))
        self.add("archive", archive_page(store))
        self.add("release", log_page(store, [release.number for release in shown]))
        self.add("topology", topology_page(store, shown[0]))

    def tick(self, tick: Tick) -> None:
        self.add("tick", [*tick_page(tick), budget_table(tick)])


def publish(store: Store, news: Tick | CycleReport | Move | Recursion) -> None:
    artifacts = Artifacts(store)
    if isinstance(news, Recursion):
        artifacts.add("policy", policy_page(news.rounds))
        return
    artifacts.overview()
    if isinstance(news, Tick):
        say(f"Tick {news.number}: {outcome(news)}.")
        artifacts.tick(news)
    if isinstance(news, CycleReport):
        keep_cycle(store, news)
        artifacts.add("cycle", cycle_page(news))
    _emit_events(store)


def announce(store: Store, news: object) -> None:
    """For what was committed with no tick or cycle to publish it. `news` is only for the cache key."""
    if has_news(store):
        Artifacts(store).overview()
    _emit_events(store)


def rebuild(store: Store, ticks: int) -> None:
    (artifacts := Artifacts(store)).overview()
    for tick in reversed(list(islice(store.ticks(), ticks))):
        artifacts.tick(tick)
    if report := last_cycle(store):
        artifacts.add("cycle", cycle_page(report))
    recursions = (each.recursion for each in store.events())
    if rounds := next((each.rounds for each in recursions if each and each.rounds), None):
        artifacts.add("policy", policy_page(rounds))
    mark_rebuilt(store)
    _emit_events(store)


def _emit_events(store: Store) -> None:
    """An event's id comes from its commit, so the server drops one that two runs both send."""
    commits = unannounced(store)
    for commit in commits:
        for notice in notices(commit):
            message = notice.message + since_then(commit, commits[-1])
            emit(store, notice.model_copy(update={"message": message}), commit.time)
    if commits:
        mark_announced(store, commits[-1])


def emit(store: Store, notice: Notice, time: datetime) -> None:
    name = slug(store.workspace)
    emit_event(
        notice.event,
        resource={
            "prefect.resource.id": f"apexflow.{name}.release.{notice.release}",
            "prefect.resource.name": f"{name} release {notice.release}",
            "apexflow.workspace": name,
        },
        payload={**notice.model_dump(exclude={"event"}), "time": time.isoformat()},
        id=uuid.uuid5(uuid.NAMESPACE_URL, f"{name} {time} {notice.event} {notice.release}"),
    )
