"""How a tick begins: the record is brought up to date, and one commit fixes all that the tick will do."""

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.records import Look, Numbers, Plan, Status, Target, TickRange, Verdict
from apexflow.core.state import Events, State
from apexflow.core.values import Value, derive_seed, digest
from apexflow.loop.allot import allot
from apexflow.loop.checks.allowance import Allowance, Units, allowance, retired_units
from apexflow.loop.rank import why_chosen
from apexflow.loop.run import OUT_OF_TIME, Run
from apexflow.loop.snapshot import Snapshot, recent, snapshot
from apexflow.loop.working import ADMITTED, starting_values, working_profile
from apexflow.releases.baseline import set_baseline
from apexflow.releases.review import review
from apexflow.store.inbox import drain

REMEMBERED = 12
"""Rejected entries that the writer is told of."""


class Stop(Value):
    """Why no tick is taken."""

    reason: str


TIME_IS_UP = Stop(reason=OUT_OF_TIME)
NOTHING_HELD = Stop(reason="Nothing is held that the live release lacks, so there is nothing to examine.")
NO_SEARCHES = Stop(
    reason="`slots` has only search slots, and there are too few new searches to replay. Add an agent slot."
)
TOO_NEW = (
    "What is live or held needs a newer format than `format` under [production] allows. "
    "Upgrade production's readers, and remove that key."
)


def open_span(run: Run, ticks: int, *, again: bool = False) -> TickRange:
    """The ticks of this run: those of a like run that was cut off, or else new ones after any open tick."""
    state = run.store.journal.state()
    if (
        (span := state.span)
        and span.last - span.first + 1 == ticks
        and (span.again, span.outer) == (again, 0)
    ):
        say(f"Going on with the run that was cut off, at tick {state.ticks + 1}.")
        return span
    first = state.ticks + 1
    return TickRange(first=first, last=first + ticks - 1 + _is_open(run, state), again=again)


def take_snapshot(run: Run) -> Snapshot:
    drain(run.store)
    # A run on problems alone knows neither the prompt nor the agent, so it leaves the live release be.
    if run.domains or run.store.journal.state().live is None:
        set_baseline(run.store, run.prompt, run.settings.agent_name, run.settings.production.format)
        review(run.store, run.settings.production.traces)
    return snapshot(run.store)


def plan_tick(run: Run, evidence: Snapshot, span: TickRange, number: int) -> Plan | Stop:
    store = run.store
    with store.journal.writing() as state:
        if number <= state.ticks:
            return next(p for c in reversed(store.journal) if (p := c.events.plan) and p.tick == number)
        if run.is_overdue:
            return TIME_IS_UP
        if state.plan and _is_open(run, state):
            return state.plan
        retired, left = _renew_exam(run, state)
        look = open_look(run, state, left)
        if left.exhausted and not look:
            return _end(run, state, Stop(reason=_exhausted(left)))
        assert state.live
        min_exam = None if span.again else run.settings.loop.min_exam
        held = starting_values(state.held, min_exam) if run.domains else ()
        held = tuple(each for each in state.held if each.attempt in look.held) if look else held
        start = look.candidate if look else state.live.profile
        if run.domains and not look:
            start = store.keep(working_profile(run, start, held))
        if store.profile(start).format_version > run.format_version:
            raise InputError(TOO_NEW)
        if span.again and not held and not _has_unproved_numbers(run, state):
            return _end(run, state, NOTHING_HELD)
        numbers = run.numbers.in_use(state.tuned, ADMITTED[min_exam])
        targets = () if look or span.again else _targets(run, evidence, state, number, numbers)
        if not (targets or look or span.again):
            return _end(run, state, NO_SEARCHES)
        seen = recent(store)
        rejected = [
            text for each in seen.attempts if each.verdict is not Verdict.ADOPT for text in each.tried
        ]
        plan = Plan(
            tick=number,
            span=span,
            setting=run.setting,
            news=news(run, state),
            moves=state.moves,
            live=state.live.profile,
            start=start,
            held=held,
            targets=targets,
            total=run.settings.loop.budget,
            seed=derive_seed(run.settings.loop.seed, number),
            pinned=store.traces.pin(),
            staged=state.staged,
            retired=retired,
            barred=(*state.barred, *seen.demoted_marks),
            rejected=tuple(rejected[-REMEMBERED:]),
            numbers=numbers,
        )
        store.journal.append(Events(plan=plan), run.format_version)
    return plan


def open_look(run: Run, state: State, left: Allowance) -> Look | None:
    """A look that has begun and can go on. One whose pair or tasks have changed stays spent."""
    look = state.last_look
    if look is None or look.status is not None or state.live is None:
        return None
    return look if look.live == state.live.profile and still_holds(look, run, state.moves, left) else None


def still_holds(look: Look, run: Run, moves: int, left: Allowance) -> bool:
    now = (moves, run.settings.agent_name, digest(left.units), run.scoring)
    return (look.moves, look.agent, look.exam, look.scoring) == now


def news(run: Run, state: State) -> str:
    """A hash of all that there is to learn from. Our own runs on training tasks are no news."""
    logged = run.store.sql("SELECT count(*), count(outcome) FROM traces WHERE source IS DISTINCT FROM 'self'")
    allowed = [run.format_version] * (run.format_version > 1)
    return digest(run.setting, state.staged, state.barred, logged.to_numpy().tolist(), *allowed)


def is_idle(run: Run) -> bool:
    """Whether the last run finished all that it began, and nothing has changed since."""
    drain(run.store)
    state = run.store.journal.state()
    last = next((plan for c in reversed(run.store.journal) if (plan := c.events.plan) and plan.targets), None)
    unfinished = state.plan or state.span or (state.last_look and state.last_look.status is None)
    return last is not None and not unfinished and last.news == news(run, state)


def _end(run: Run, state: State, stop: Stop) -> Stop:
    """So that the next run is a new one, and not the rest of this."""
    if state.span:
        run.store.journal.append(Events(stopped=stop.reason))
    return stop


def _is_open(run: Run, state: State) -> bool:
    return state.plan is not None and (state.plan.setting, state.plan.moves) == (run.setting, state.moves)


def _renew_exam(run: Run, state: State) -> tuple[str | None, Allowance]:
    """Once enough unused tasks have come, the used ones are retired and the error budget starts again."""
    retired = retired_units(run.store, state.retired)
    left = allowance(run.store, state, run.domains, retired)
    if not left.can_be_renewed:
        return state.retired, left
    retired |= left.used
    say(f"{len(left.used)} used exam tasks join validation, and the exam starts afresh on the new ones.")
    return run.store.keep(Units(hashes=tuple(sorted(retired)))), allowance(
        run.store, state, run.domains, retired
    )


def _exhausted(left: Allowance) -> str:
    needed = left.new_tasks_needed - (left.size - len(left.used))
    remedy = (
        f"It needs {needed} new exam tasks: add about {2 * needed} tasks to a file that is split for you."
    )
    if not left.fresh_everywhere and needed <= 0:
        remedy = "It needs new exam tasks in every domain."
    return (
        f"The exam has had {left.k - 1} looks without a pass, and could now prove only a gain of "
        f"{left.detectable:.0f} points, so no more calls are spent. {remedy}"
    )


def _has_unproved_numbers(run: Run, state: State) -> bool:
    held = (each for slot in run.numbers.specs if slot in state.tuned for each in state.tuned[slot].values)
    return any(each.stamp is not Status.PASSED for each in held)


def _targets(
    run: Run, evidence: Snapshot, state: State, number: int, numbers: dict[str, Numbers]
) -> tuple[Target, ...]:
    loop = run.settings.loop
    domains = {
        slot: run.numbers.benches(run.store, slot, numbers) if slot in run.numbers.specs else run.domains
        for slot in run.slots
    }
    ready = [slot for slot in run.slots if domains[slot] and run.numbers.has_news(run.store, slot)]
    calls = allot(evidence, ready, state.budgets, loop, number - 1, max(map(len, domains.values())))
    return tuple(
        Target(
            slot=slot,
            why=why_chosen(evidence, slot, loop.floor, loop.min_samples),
            budget=budget,
            domains=tuple(domain.name for domain in domains[slot]),
        )
        for slot, budget in calls.items()
    )
