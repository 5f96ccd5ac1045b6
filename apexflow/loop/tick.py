"""The tick. The commands, the Prefect flows and `self_improve` all run this."""

from apexflow.core.errors import LimitReached
from apexflow.core.records import Tick, TickRange
from apexflow.core.slot import slot_name
from apexflow.loop.checks.exam import examine
from apexflow.loop.checks.gate import gate
from apexflow.loop.checks.validate import validate
from apexflow.loop.checks.vetoes import VETOES, consult
from apexflow.loop.combine import combine
from apexflow.loop.evolve import evolve
from apexflow.loop.intake import refresh
from apexflow.loop.owners_changes import try_changes
from apexflow.loop.plan import Stop
from apexflow.loop.release import reallocate, release
from apexflow.loop.run import Run
from apexflow.loop.snapshot import snapshot
from apexflow.loop.staging import stage
from apexflow.loop.steps import Steps
from apexflow.loop.trail import SelfImproveReport, report_of, ticks_between
from apexflow.releases.weights import tend


def run_ticks(run: Run, span: TickRange, steps: Steps) -> SelfImproveReport:
    for number in span.numbers:
        # The cache may no longer hold the steps of a tick that has finished.
        finished = [] if steps.remembers else ticks_between(run.store, number, number)
        try:
            end = finished[0] if finished else run_tick(run, span, number, steps)
        except LimitReached as limit:
            end = Stop(reason=str(limit), at_limit=True)
        is_over = isinstance(end, Stop) or end.last or number == span.last
        if is_over:
            stage(run.store, run.settings, run.exam)
        if run.tuned:
            tend(run.store, run.tuned)
        steps.publish(end)
        if is_over:
            break
    return report_of(run.store, span, end)


def run_tick(run: Run, span: TickRange, n: int, steps: Steps) -> Tick | Stop:
    store = run.store
    settings = run.settings
    loop = run.settings.loop
    runner = run.runner
    tuner = run.tuner
    steps.run(f"{n} refresh", refresh, store, run.domains, run.holdout, settings)
    steps.run(f"{n} owner's changes", try_changes, runner, settings, run.own, n)
    evidence = steps.run(f"{n} snapshot", snapshot, store)
    if n > store.state().ticks:
        runner.check_time()
    plan = steps.run(f"{n} rank", run.planner.rank, evidence, span, n)
    if isinstance(plan, Stop):
        return plan
    attempts = steps.run_each(
        evolve,
        {
            f"{n} evolve {slot_name(s)} on {d}": (runner, run.proposer, tuner, plan, s, d)
            for s, d in plan.jobs
        },
    )
    combined = steps.run(f"{n} combine", combine, runner, loop.prompt_tokens, plan, attempts)
    comparison = steps.run(f"{n} validate", validate, runner, run.exam, plan, combined)
    given = runner, settings.rings, loop.seed, run.statuses, plan, comparison
    vetoes = steps.run_each(consult, {f"{n} {name}": (*given, name) for name in VETOES})
    exam = steps.run(f"{n} exam", examine, runner, run.exam, plan, comparison, vetoes)
    judgement = steps.run(f"{n} gate", gate, comparison, vetoes, exam)
    settled = steps.run(f"{n} settle", tuner.settle, plan, combined.attempts, judgement.left)
    budgets = steps.run(f"{n} reallocate", reallocate, store, loop, run.slots, plan, judgement, settled)
    return steps.run(f"{n} release", release, store, settings, tuner, plan, judgement, settled, budgets)
