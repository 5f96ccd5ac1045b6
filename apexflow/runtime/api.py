"""The loop from Python. `flows/tick.py` takes the same steps as Prefect tasks."""

import os
from collections.abc import Mapping

from apexflow.core.evidence import Propose
from apexflow.core.records import Tick, TickRange
from apexflow.core.stats.gate import Admission, compose
from apexflow.loop.checks.exam import examine
from apexflow.loop.checks.validate import qualify
from apexflow.loop.checks.vetoes import VETOES, consult
from apexflow.loop.combine import combine
from apexflow.loop.evolve import evolve
from apexflow.loop.plan import TIME_IS_UP, Stop, open_span, plan_tick, take_snapshot
from apexflow.loop.release import finish, gate
from apexflow.loop.run import OutOfTime, Run, Statuses
from apexflow.loop.trail import SelfImproveReport, report_of
from apexflow.runtime.opening import SelfImproveConfig, open_run
from apexflow.store.store import Store

Workspace = Store | str | os.PathLike[str]


def self_improve(
    store: Workspace,
    config: SelfImproveConfig | None = None,
    *,
    propose: Propose | None = None,
    statuses: Statuses | None = None,
) -> SelfImproveReport:
    """Runs `config.ticks` ticks. `propose` replaces the writer, and `statuses` adds rings that can veto."""
    with open_run(as_store(store), config, propose, statuses) as run:
        return run_ticks(run, open_span(run, run.settings.loop.ticks))


def exam_archive(
    store: Workspace, config: SelfImproveConfig | None = None, *, statuses: Statuses | None = None
) -> SelfImproveReport:
    """Examines all that is held again, in a tick that searches for nothing."""
    with open_run(as_store(store), config, None, statuses, searches=False) as run:
        return run_ticks(run, open_span(run, 1, again=True))


def admit_record(record: Mapping[str, object] | None = None, /, **statuses: object) -> Admission:
    """Composes rings' statuses into one verdict, as the gate does. It runs no ring and stores nothing."""
    return compose({**(record or {}), **statuses})


def as_store(store: Workspace) -> Store:
    return store if isinstance(store, Store) else Store(store)


def run_ticks(run: Run, span: TickRange) -> SelfImproveReport:
    for number in span.numbers:
        try:
            tick = run_tick(run, span, number)
        except OutOfTime:
            tick = TIME_IS_UP
        if isinstance(tick, Stop) or tick.last:
            break
    return report_of(run.store, span, tick)


def run_tick(run: Run, span: TickRange, number: int) -> Tick | Stop:
    plan = plan_tick(run, take_snapshot(run), span, number)
    if isinstance(plan, Stop):
        return plan
    combined = combine(run, plan, [evolve(run, plan, slot, domain) for slot, domain in plan.jobs])
    case = qualify(run, plan, combined)
    vetoes = [check for name in VETOES for check in consult(run, plan, case, name).rings]
    return finish(run, plan, combined, gate(case, vetoes, examine(run, plan, case, vetoes)))
