"""The gate's verdict, and the one commit that ends a tick: attempts, stamps, release and budgets together."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.records import Adoption, Cause, Check, Look, Origin, Plan, Release, Status, Tick
from apexflow.core.state import Events, State
from apexflow.core.stats.gate import Decision, compose
from apexflow.core.values import Value
from apexflow.loop.allot import next_budgets
from apexflow.loop.checks.check import Comparison
from apexflow.loop.checks.exam import Examined
from apexflow.loop.combine import Combined
from apexflow.loop.run import Run
from apexflow.loop.snapshot import slot_evidence, window
from apexflow.loop.working import ADMITTED
from apexflow.releases.moves import go_live, not_in
from apexflow.tuning.settle import Settled, settle

OVERTAKEN = "The live release changed while this tick ran, so what it adopted was set aside."


class Judgement(Value):
    comparison: Comparison
    rings: tuple[Check, ...] = ()
    look: Look | None = None
    gate: Decision | None = None
    """None when there was nothing to judge."""

    @property
    def left(self) -> int:
        return self.comparison.left - sum(check.cost for check in self.rings)

    @property
    def stamp(self) -> Status | None:
        """Only our own exam's pass is a pass. None leaves each value's stamp as it is."""
        if self.gate is Decision.PASS:
            return Status.PASSED if self.look and self.look.status is Status.PASSED else None
        return {Decision.DEMOTE: Status.DEMOTED, Decision.FLAG: Status.FLAGGED, None: None}[self.gate]


def gate(comparison: Comparison, vetoes: Sequence[Check], exam: Examined) -> Judgement:
    if comparison.working == comparison.live and all(check.status == Status.PASSED for check in vetoes):
        return Judgement(comparison=comparison)
    decided = [*vetoes, exam.check] if exam.look and exam.look.status else vetoes
    verdict = compose({check.name: check.status for check in decided}).verdict
    return Judgement(comparison=comparison, rings=(exam.check, *vetoes), look=exam.look, gate=verdict)


def finish(run: Run, plan: Plan, combined: Combined, judgement: Judgement) -> Tick:
    settled = settle(run, plan, combined.attempts, judgement.left)
    with run.store.journal.writing() as state:
        if plan.tick <= state.ticks:
            return next(tick for tick in run.store.ticks() if tick.number == plan.tick)
        if state.plan != plan:
            raise InputError(f"Another run has taken over tick {plan.tick}. Start a new run.")
        events = _decide(run, plan, state, judgement) if state.moves == plan.moves else _overtaken(judgement)
        events = events.model_copy(update={"stamps": events.stamps + settled.stamps, "tuned": settled.tuned})
        tick = _trail(run, plan, state, settled, judgement, events)
        run.store.journal.append(events.model_copy(update={"tick": tick}))
    return tick


def _overtaken(judgement: Judgement) -> Events:
    return Events(look=judgement.look and judgement.look.model_copy(update={"status": Status.FLAGGED}))


def _decide(run: Run, plan: Plan, state: State, judgement: Judgement) -> Events:
    stamp, judged = judgement.stamp, judgement.comparison.held
    reason = "; ".join(
        f"{check.name}: {check.reason}" for check in judgement.rings if check.status != Status.PASSED
    )
    stamps = tuple(
        each.stamped(_stamp_for(each, judgement), reason) for each in judged if stamp or each not in plan.held
    )
    restamped = (
        each.model_copy(update={"stamp": _stamp_for(each, judgement)}) if each in judged else each
        for each in (*state.held, *(each for each in judged if each not in state.held))
        if not (each in judged and judgement.gate is None)
    )
    held = tuple(each for each in restamped if each.stamp is not Status.DEMOTED)
    events = Events(look=judgement.look, stamps=stamps, held=held)
    if stamp is not Status.PASSED:
        return events
    assert state.live
    release = Release(
        number=state.releases,
        profile=judgement.comparison.working,
        origin=Origin.TICK,
        agent=run.settings.agent_name,
        base=state.live.release,
        tick=plan.tick,
        held=judged,
        rings=judgement.rings,
    )
    made: dict[str, Any] = {"release": release}
    if run.settings.loop.auto_release:
        move = go_live(state, release, Cause.PASSED, run.settings.production.share)
        made |= {"move": move, "held": not_in(release, state)}
    return events.model_copy(update=made)


def _stamp_for(held: Adoption, judgement: Judgement) -> Status:
    """A value that has passed before is not lost at once for the fault of a newcomer beside it."""
    newcomers = any(each.stamp is not Status.PASSED for each in judgement.comparison.held)
    if judgement.stamp is Status.DEMOTED and held.stamp is Status.PASSED and newcomers:
        return Status.FLAGGED
    return judgement.stamp or held.stamp


def _trail(
    run: Run, plan: Plan, state: State, settled: Settled, judgement: Judgement, events: Events
) -> Tick:
    after = state.after(events)
    assert after.live
    tunings = [each for slot in run.numbers.specs for each in after.tuned[slot].values]
    measured = [attempt for attempt in settled.attempts if not attempt.estimate]
    tick = Tick(
        number=plan.tick,
        targets=[target.slot for target in plan.targets],
        why={target.slot: target.why for target in plan.targets},
        budgets={target.slot: target.budget for target in plan.targets},
        attempts=settled.attempts,
        rings=judgement.rings,
        gate=judgement.gate,
        unexamined=[
            each.attempt.partition("/")[2]
            for values in (after.held, tunings)
            for each in values
            if each.stamp is Status.UNEXAMINED
        ],
        cost=plan.total - judgement.left + settled.cost,
        budget_after={},
        actions={},
        working=judgement.comparison.working,
        live=after.live.release,
        release=events.release.number if events.release else None,
        notes=() if state.moves == plan.moves else (OVERTAKEN,),
        last=bool(measured) and all(attempt.nothing_failed for attempt in measured) and not _goes_on(events),
        judged=settled.stamps,
        demoted=tuple(each.attempt for each in events.stamps if each.stamp is Status.DEMOTED),
        numbers=run.numbers.in_use(after.tuned, ADMITTED[run.settings.loop.min_exam]),
    )
    earlier = (commit.events for commit in reversed(run.store.journal))
    evidence = slot_evidence(window(chain([events.model_copy(update={"tick": tick})], earlier)))
    portfolio = next_budgets(evidence, run.slots, state.budgets, run.settings.loop)
    return tick.model_copy(update={"budget_after": portfolio.budgets, "actions": portfolio.actions})


def _goes_on(events: Events) -> bool:
    return events.look is not None and events.look.status is None
