"""snapshot → rank → evolve → rings → gate → reallocate → artifacts."""

from typing import Annotated

from pydantic import Field

from apexflow.core.records import Tick, TickRange
from apexflow.flows.forms import Default, Number, OnlyIfNew, Workspace, labelled
from apexflow.flows.workflow import workflow
from apexflow.loop.checks.vetoes import VETOES
from apexflow.loop.plan import TIME_IS_UP, Stop
from apexflow.loop.run import OutOfTime, Run
from apexflow.loop.trail import SelfImproveReport, report_of
from apexflow.runtime.dask import spread
from apexflow.runtime.spans import mark_reported
from apexflow.store.store import Store
from apexflow.tasks import tick as steps
from apexflow.tasks.artifacts import announce, publish
from apexflow.tasks.step import results

Ticks = Annotated[
    Annotated[Number, Field(ge=1)] | Default,
    labelled("Ticks", "How many rounds of search and exam. By default, as apexflow.toml says."),
]


def one_tick(run: Run, span: TickRange, number: int, after: object = None) -> Tick | Stop:
    plan = steps.rank(run, steps.snapshot(run, number, after or span), span, number)
    if isinstance(plan, Stop):
        announce(run.store, plan)  # The snapshot may have made a baseline, or rolled a release back.
        return plan
    attempts = results([steps.evolve.submit(run, plan, slot, domain) for slot, domain in plan.jobs])
    combined = steps.combine(run, plan, attempts)
    case = steps.validate(run, plan, combined)
    rings = results([steps.check.submit(run, plan, case, name) for name in VETOES])
    judgement = steps.gate(plan, case, rings, steps.exam(run, plan, case, rings))
    finished = steps.reallocate(run, plan, combined, judgement)
    publish(run.store, finished)
    return finished


def ticks_of(run: Run, span: TickRange) -> SelfImproveReport:
    finished: Tick | Stop | None = None
    with spread(run) as on_workers:
        for number in span.numbers:
            try:
                finished = one_tick(on_workers, span, number, finished)
            except OutOfTime:
                finished = TIME_IS_UP
            if isinstance(finished, Stop) or finished.last:
                break
    assert finished
    report = report_of(run.store, span, finished)
    mark_reported(run.store)
    return report


def unless_idle(
    store: Store, ticks: int | None, only_if_new: bool, *, again: bool = False
) -> SelfImproveReport:
    """Asks before the models are reached, and once more when the run has its turn."""
    if report := steps.idle(store, only_if_new, again=again):
        return report
    with steps.opened(store, ticks, again=again) as run:
        if report := steps.idle(store, only_if_new, again=again):
            return report
        return ticks_of(run, steps.begin(run, run.settings.loop.ticks, again=again))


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
