"""The tick's steps."""

from collections.abc import Sequence

from apexflow.loop import combine as combining
from apexflow.loop import evolve as evolving
from apexflow.loop import finish, look, plan, qualify, vetoes
from apexflow.loop.run import Run
from apexflow.loop.snapshot import Snapshot
from apexflow.rings.case import Case
from apexflow.store.records import Plan, Ring
from apexflow.tasks.step import step

begin = step("begin", "begin")(plan.open_span)
rank = step("rank", "{number} rank")(plan.plan_tick)
evolve = step("evolve", "{plan.tick} evolve {slot} on {domain}")(evolving.evolve)
combine = step("combine", "{plan.tick} combine")(combining.combine)
validate = step("validate", "{plan.tick} validate")(qualify.qualify)
ring = step("ring", "{plan.tick} {name}")(vetoes.consult)
reallocate = step("reallocate", "{plan.tick} reallocate")(finish.finish)


@step("snapshot", "{number} snapshot")
def snapshot(run: Run, number: int) -> Snapshot:
    return plan.take_snapshot(run)


@step("exam", "{plan.tick} exam")
def exam(run: Run, plan: Plan, case: Case, consulted: Sequence[vetoes.Consulted]) -> look.Examined:
    return look.examine(run, plan, case, _rings(consulted))


@step("gate", "{plan.tick} gate")
def gate(
    plan: Plan, case: Case, consulted: Sequence[vetoes.Consulted], exam: look.Examined
) -> finish.Judgement:
    return finish.gate(case, _rings(consulted), exam)


def _rings(consulted: Sequence[vetoes.Consulted]) -> list[Ring]:
    return [ring for each in consulted for ring in each.rings]
