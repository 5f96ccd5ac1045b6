"""The tick's steps."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from apexflow.core.progress import say
from apexflow.core.records import Check, Plan
from apexflow.loop import combine as combining
from apexflow.loop import evolve as evolving
from apexflow.loop import plan
from apexflow.loop import release as finish
from apexflow.loop.checks import exam as look
from apexflow.loop.checks import validate as qualify
from apexflow.loop.checks import vetoes
from apexflow.loop.checks.check import Comparison
from apexflow.loop.run import Run
from apexflow.loop.snapshot import Snapshot
from apexflow.loop.trail import SelfImproveReport
from apexflow.runtime import spans
from apexflow.runtime.conclusion import NOTHING_NEW
from apexflow.runtime.idle import is_known_idle, open_and_note
from apexflow.store.store import Store
from apexflow.tasks.step import is_scheduled, patiently, step

begin = step("begin", "begin")(spans.begin)
rank = step("rank", "{number} rank")(plan.plan_tick)
evolve = step("evolve", "{plan.tick} evolve {slot} on {domain}")(evolving.evolve)
combine = step("combine", "{plan.tick} combine")(combining.combine)
validate = step("validate", "{plan.tick} validate")(qualify.qualify)
check = step("ring", "{plan.tick} {name}")(vetoes.consult)
reallocate = step("reallocate", "{plan.tick} reallocate")(finish.finish)


def opened(store: Store, ticks: int | None, *, again: bool = False) -> AbstractContextManager[Run]:
    return patiently(lambda: open_and_note(store, ticks, again=again))


def idle(store: Store, only_if_new: bool, *, again: bool = False) -> SelfImproveReport | None:
    """The report of a run that has nothing to do, if this is one. No task: a retry must ask afresh."""
    if not (only_if_new or is_scheduled()) or not is_known_idle(store, again=again):
        return None
    say(NOTHING_NEW)
    return SelfImproveReport(ticks=[], live=store.release("live").number, stopped=NOTHING_NEW)


@step("snapshot", "{number} snapshot")
def snapshot(run: Run, number: int, after: object) -> Snapshot:
    """`after` only places it in the graph."""
    return plan.take_snapshot(run)


@step("exam", "{plan.tick} exam")
def exam(run: Run, plan: Plan, case: Comparison, consulted: Sequence[vetoes.Consulted]) -> look.Examined:
    return look.examine(run, plan, case, _rings(consulted))


@step("gate", "{plan.tick} gate")
def gate(
    plan: Plan, case: Comparison, consulted: Sequence[vetoes.Consulted], exam: look.Examined
) -> finish.Judgement:
    return finish.gate(case, _rings(consulted), exam)


def _rings(consulted: Sequence[vetoes.Consulted]) -> list[Check]:
    return [check for each in consulted for check in each.rings]
