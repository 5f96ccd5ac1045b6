"""The one commit that ends a tick: its attempts, statuses, release and budgets, all or none."""

from collections.abc import Sequence
from itertools import chain

from apexflow.core.records import Adoption, Cause, Origin, Plan, Release, Status, Tick, Tuning
from apexflow.core.settings import Settings
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.state import Events, State
from apexflow.loop.budget import Portfolio
from apexflow.loop.checks.gate import Judgement
from apexflow.loop.owners_changes import notes_on_changes
from apexflow.loop.plan import ADMITTED
from apexflow.loop.rank import next_budgets
from apexflow.loop.snapshot import WINDOW, slot_evidence, window
from apexflow.loop.tuner import Settled, Tuner
from apexflow.releases.moves import go_live, not_in
from apexflow.store.bills import Bill
from apexflow.store.store import Store, check_open

OVERTAKEN = "The live release changed while this tick ran, so what it adopted was set aside."


def reallocate(
    store: Store, loop: LoopSettings, slots: Sequence[str], plan: Plan, judgement: Judgement, settled: Settled
) -> Portfolio:
    """The next tick's budgets. It comes before `release`, so that one commit can hold both."""
    state = store.state()
    own = judgement.statuses(plan) if state.moves == plan.moves else ()
    seen = window(chain([Events(statuses=own + settled.statuses)], store.events()), WINDOW - 1)
    seen = seen.model_copy(update={"attempts": seen.attempts + settled.attempts})
    return next_budgets(slot_evidence(seen), slots, state.budgets, loop)


def release(
    store: Store,
    settings: Settings,
    tuner: Tuner,
    plan: Plan,
    judgement: Judgement,
    settled: Settled,
    budgets: Portfolio,
) -> Tick:
    with store.writing() as state:
        if plan.tick <= state.ticks:
            return next(tick for tick in store.ticks() if tick.number == plan.tick)
        check_open(state, plan)
        if state.moves == plan.moves:
            events = _decide(settings, plan, state, judgement)
        else:
            events = Events(
                look=judgement.look and judgement.look.model_copy(update={"status": Status.FLAGGED})
            )
        events = events.model_copy(
            update={"statuses": events.statuses + settled.statuses, "tuned": settled.tuned}
        )
        after = state.after(events)
        assert after.live
        tunings = [each for slot in tuner.slots for each in after.tuned[slot].values]
        waiting: list[Adoption | Tuning] = [*after.adoptions, *tunings]
        unexamined = (each.attempt for each in waiting if each.status is Status.UNEXAMINED)
        measured = [attempt for attempt in settled.attempts if not attempt.estimate]
        goes_on = events.look is not None and events.look.status is None
        # With a margin, a slot that has not had its turn may yet find a saving.
        goes_on |= bool(plan.margin) and len(plan.targets) < len(budgets.budgets)
        store.bills.write(plan.tick, bill := _bill(store, plan))
        trials = (
            sum(attempt.cost for attempt in settled.attempts if attempt.slot in tuner.slots) + settled.cost
        )
        tick = Tick(
            number=plan.tick,
            targets=[target.slot for target in plan.targets],
            why={target.slot: target.why for target in plan.targets},
            budgets={target.slot: target.budget for target in plan.targets},
            attempts=settled.attempts,
            checks=judgement.checks,
            gate=judgement.gate,
            unexamined=[each.partition("/")[2] for each in dict.fromkeys(unexamined)],
            cost=bill.total.calls + trials,
            budget_after=budgets.budgets,
            actions=dict(budgets.actions),
            working=judgement.comparison.working,
            live=after.live.release,
            release=events.release.number if events.release else None,
            notes=(
                *notes_on_changes(store, plan.tick),
                *plan.notes,
                *([OVERTAKEN] if state.moves != plan.moves else []),
            ),
            last=bool(measured) and all(attempt.nothing_failed for attempt in measured) and not goes_on,
            judged=settled.statuses,
            demoted=tuple(each.attempt for each in events.statuses if each.status is Status.DEMOTED),
            numbers=tuner.in_use(after.tuned, ADMITTED[settings.loop.min_exam]),
        )
        store.commit(events.model_copy(update={"tick": tick}))
    return store.bills.added_to(tick)


def _bill(store: Store, plan: Plan) -> Bill:
    ended = (commit.time for commit in reversed(store.journal) if commit.events.tick)
    return Bill.of(plan, store.calls.of_tick(plan.tick, next(ended, None) or store.journal.read(1).time))


def _decide(settings: Settings, plan: Plan, state: State, judgement: Judgement) -> Events:
    judged = judgement.comparison.adoptions
    updated = (
        each.model_copy(update={"status": judgement.status_of(each)}) if each in judged else each
        for each in (*state.adoptions, *(each for each in judged if each not in state.adoptions))
        if not (each in judged and judgement.gate is None)
    )
    kept = tuple(each for each in updated if each.status is not Status.DEMOTED)
    events = Events(look=judgement.look, statuses=judgement.statuses(plan), adoptions=kept)
    if judgement.status is not Status.PASSED:
        return events
    assert state.live
    made = Release(
        number=state.releases,
        profile=judgement.comparison.working,
        origin=Origin.TICK,
        agent=settings.agent_name,
        model=settings.agent.listed_model,
        base=state.live.release,
        tick=plan.tick,
        adoptions=judged,
        checks=judgement.checks,
    )
    if not settings.loop.auto_release:
        return events.model_copy(update={"release": made})
    move = go_live(state, made, Cause.PASSED, settings.production.share)
    return events.model_copy(update={"release": made, "move": move, "adoptions": not_in(made, state)})
