"""snapshot → rank → evolve → rings → gate → reallocate → artifacts."""

from prefect import flow

from apexflow.loop.config import SelfImproveConfig, open_run
from apexflow.loop.plan import Stop
from apexflow.loop.run import Run
from apexflow.loop.trail import SelfImproveReport, report_of
from apexflow.loop.vetoes import VETOES
from apexflow.store.records import Span, Tick
from apexflow.store.store import Store
from apexflow.tasks import tick as steps
from apexflow.tasks.artifacts import publish
from apexflow.tasks.step import results


def one_tick(run: Run, span: Span, number: int) -> Tick | Stop:
    plan = steps.rank(run, steps.snapshot(run, number), span, number)
    if isinstance(plan, Stop):
        return plan
    attempts = results([steps.evolve.submit(run, plan, slot, domain) for slot, domain in plan.jobs])
    combined = steps.combine(run, plan, attempts)
    case = steps.validate(run, plan, combined)
    rings = results([steps.ring.submit(run, plan, case, name) for name in VETOES])
    judgement = steps.gate(plan, case, rings, steps.exam(run, plan, case, rings))
    finished = steps.reallocate(run, plan, combined, judgement)
    publish(run.store, finished)
    return finished


def ticks_of(run: Run, span: Span) -> SelfImproveReport:
    for number in span.numbers:
        finished = one_tick(run, span, number)
        if isinstance(finished, Stop) or finished.last:
            break
    return report_of(run.store, span, finished)


@flow(name="improve", persist_result=True)
def improve(workspace: str, ticks: int | None = None) -> SelfImproveReport:
    """Searches for changes, proves them on held-out tasks, and releases what helps."""
    with open_run(Store(workspace), SelfImproveConfig(ticks=ticks) if ticks else None) as run:
        return ticks_of(run, steps.begin(run, run.settings.loop.ticks))


@flow(name="tick", persist_result=True)
def tick(workspace: str) -> SelfImproveReport:
    """One tick of `improve`."""
    with open_run(Store(workspace)) as run:
        return ticks_of(run, steps.begin(run, 1))


@flow(name="exam", persist_result=True)
def exam(workspace: str) -> SelfImproveReport:
    """Examines again all that was adopted and is not live."""
    with open_run(Store(workspace), searches=False) as run:
        return ticks_of(run, steps.begin(run, 1, again=True))
