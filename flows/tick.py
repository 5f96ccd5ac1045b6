"""The flows that run ticks. `apexflow.loop.tick` has the order of the steps."""

from typing import Annotated

from pydantic import Field

from apexflow.core.progress import say
from apexflow.flows.workflow import Default, OnlyIfNew, Workspace, labelled, workflow
from apexflow.loop.tick import run_ticks
from apexflow.loop.trail import SelfImproveReport
from apexflow.runtime.dask import spread
from apexflow.runtime.idle import begin, is_known_idle, mark_reported, open_and_note
from apexflow.runtime.notices import NOTHING_NEW, has_news
from apexflow.store.store import Store
from apexflow.tasks.step import Tasks, is_scheduled, patiently

Ticks = Annotated[
    Annotated[int, Field(ge=1)] | Default,
    labelled("Ticks", "How many rounds of search and exam. By default, as apexflow.toml says."),
]


def unless_idle(
    store: Store, ticks: int | None, only_if_new: bool, *, again: bool = False
) -> SelfImproveReport:
    """Asks before the models are reached, and once more when the run has its turn. A retry asks afresh."""

    def is_idle() -> bool:
        return (only_if_new or is_scheduled()) and is_known_idle(store, again=again)

    if not is_idle():
        with patiently(lambda: open_and_note(store, ticks, again=again)) as run:
            if not is_idle():
                tasks = Tasks(store)
                span = tasks.run("begin", begin, run.planner, run.settings.loop.ticks, again)
                with spread(run) as on_workers:
                    report = run_ticks(on_workers, span, tasks)
                mark_reported(store)
                return report
    if has_news(store):
        Tasks(store).publish(None)
    say(NOTHING_NEW)
    return SelfImproveReport(ticks=[], live=store.release("live").number, stopped=NOTHING_NEW)


@workflow("improve")
def improve(workspace: Workspace, ticks: Ticks = None, only_if_new: OnlyIfNew = False) -> SelfImproveReport:
    """Searches for changes, proves them on held-out tasks, and releases what helps."""
    return unless_idle(Store(workspace), ticks, only_if_new)


@workflow("tick")
def tick(workspace: Workspace, only_if_new: OnlyIfNew = False) -> SelfImproveReport:
    """One tick of `improve`."""
    return unless_idle(Store(workspace), 1, only_if_new)


@workflow("exam")
def exam(workspace: Workspace, only_if_new: OnlyIfNew = False) -> SelfImproveReport:
    """Examines again all that was adopted and is not live."""
    return unless_idle(Store(workspace), 1, only_if_new, again=True)
