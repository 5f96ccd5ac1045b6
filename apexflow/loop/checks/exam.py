"""A look at the exam. It is on record before any task is run, so none is free and none is spent twice."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from apexflow.core.records import NO_LOOK, Check, Gain, Look, Plan, Status
from apexflow.core.state import Events
from apexflow.core.stats.exam import run_exam
from apexflow.core.stats.gate import Decision, compose
from apexflow.core.stats.pairs import Pair, gain_of, too_many_missing
from apexflow.core.values import Value, derive_seed
from apexflow.evaluation.compare import missing_note, paired
from apexflow.evaluation.domain import Unit, units
from apexflow.loop.checks.check import Comparison
from apexflow.loop.plan import open_look, still_holds
from apexflow.loop.run import Run


class Seen(Value):
    pairs: tuple[Pair, ...]


class Examined(Value):
    check: Check
    look: Look | None = None


def examine(run: Run, plan: Plan, comparison: Comparison, vetoes: Sequence[Check]) -> Examined:
    admission = compose({check.name: check.status for check in vetoes})
    if admission.verdict is not Decision.PASS:
        state = run.store.journal.state()
        begun = open_look(run, state, run.allowance(plan, state))
        closed = begun and begun.model_copy(update={"status": Status.FLAGGED})
        return Examined(check=_no_look(f"held back by {', '.join(admission.decided_by)}"), look=closed)
    if comparison.not_ready:
        return Examined(check=_no_look(comparison.not_ready, comparison.gain))
    calls = comparison.left - sum(check.cost for check in vetoes)
    return run.once(plan, "exam", Examined, lambda: _sit(run, plan, _open(run, plan, comparison), calls))


def _no_look(reason: str, validated: Gain | None = None) -> Check:
    return Check(name="exam", status=Status.UNEXAMINED, reason=f"{NO_LOOK}: {reason}", gain=validated)


def _open(run: Run, plan: Plan, comparison: Comparison) -> Look:
    with run.store.journal.writing() as state:
        left = run.allowance(plan, state)
        last = state.last_look
        resumed = (
            last if last and last.tick == plan.tick and still_holds(last, run, plan.moves, left) else None
        )
        if (look := open_look(run, state, left) or resumed) and look.candidate == comparison.working:
            return look
        look = Look(
            tick=plan.tick,
            k=left.k,
            level=left.level,
            seed=derive_seed(plan.seed, "exam", left.k, comparison.live, comparison.working),
            moves=plan.moves,
            live=comparison.live,
            candidate=comparison.working,
            held=tuple(each.attempt for each in comparison.held),
            agent=run.settings.agent_name,
            exam=run.store.keep(left.units),
            scoring=run.scoring,
            hint=comparison.hint,
        )
        # The tick's winners are held from here on, so that a new plan can finish the look with them.
        held = (*state.held, *(each for each in comparison.held if each not in state.held))
        run.store.journal.append(Events(look=look, held=held if state.moves == plan.moves else None))
    return look


def _sit(run: Run, plan: Plan, look: Look, calls: int) -> Examined:
    store = run.store
    order: list[Unit] = units(
        (task for each in run.domains_of(plan).values() for task in each.exam), look.seed
    )
    earlier = store.get(Seen, look.seen).pairs if look.seen else ()
    with run.evaluator(f"{plan.id} exam", f"Tick {plan.tick}: exam", calls) as evaluator:
        profiles = store.profile(look.live), store.profile(look.candidate)
        fresh = paired(evaluator, *profiles, order[len(earlier) :], look.seed)
        result = run_exam(
            chain(earlier, fresh), Counter(unit[0].domain for unit in order), look.level, look.hint
        )
    run.record(plan, "exam", evaluator.done)
    status, reason = result.status, result.reason
    if status is not Status.DEMOTED and too_many_missing(result.pairs):
        status, reason = Status.FLAGGED, missing_note(evaluator.done) or "too many results are missing"
    return Examined(
        check=Check(
            name="exam",
            status=status or Status.UNEXAMINED,
            reason=f"{reason} (look {look.k}, held to {look.level:.2g})",
            cost=evaluator.meter.spent,
            gain=gain_of(result.pairs),
        ),
        look=look.model_copy(update={"status": status, "seen": store.keep(Seen(pairs=tuple(result.pairs)))}),
    )
