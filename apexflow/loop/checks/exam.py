"""A look at the exam. It is on record before any task is run, so none is free and none is spent twice."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Annotated

from pydantic import PlainSerializer

from apexflow.core.records import NO_LOOK, Check, Gain, Look, Plan, Saving, Status
from apexflow.core.state import Events
from apexflow.core.stats.exam import ExamResult, by_luck, run_exam
from apexflow.core.stats.gate import Decision
from apexflow.core.stats.pairs import Pair, eased, gain_of, too_many_missing
from apexflow.core.values import Value, derive_seed
from apexflow.evaluation.compare import missing_note, paired
from apexflow.evaluation.domain import units
from apexflow.evaluation.scorers.replies import READING
from apexflow.loop.checks.allowance import Exam, Units
from apexflow.loop.checks.gate import Comparison, Consulted, Examined, admit, all_checks
from apexflow.loop.runner import Runner

StoredPair = Annotated[Pair, PlainSerializer(lambda pair: tuple(pair) if pair.parts else pair[:-1])]
"""`parts` came later, and a stored pair that has none must keep its hash."""


class Seen(Value):
    pairs: tuple[StoredPair, ...] = ()
    repeats: int = 1
    """Fixed before the first task is run."""
    passed: tuple[tuple[StoredPair, ...], ...] = ()
    """Under a margin: the pairs against each rival that it has passed already."""


def examine(
    runner: Runner, exam: Exam, plan: Plan, comparison: Comparison, vetoes: Sequence[Consulted]
) -> Examined:
    store, checks = runner.store, all_checks(vetoes)
    if (admission := admit(checks)).verdict is not Decision.PASS:
        begun = exam.open_look(state := store.state(), exam.allowance(state, plan.retired))
        closed = begun and begun.model_copy(update={"status": Status.FLAGGED})
        return Examined(check=_no_look(f"held back by {', '.join(admission.decided_by)}"), look=closed)
    if comparison.not_ready:
        return Examined(check=_no_look(comparison.not_ready, comparison.gain, comparison.saving))
    calls = comparison.left - sum(check.cost for check in checks)
    return store.once(
        plan, "exam", Examined, lambda: _take(runner, plan, _open(exam, plan, comparison), calls)
    )


def _no_look(reason: str, validated: Gain | None = None, saving: Saving | None = None) -> Check:
    return Check(
        name="exam", status=Status.UNEXAMINED, reason=f"{NO_LOOK}: {reason}", gain=validated, saving=saving
    )


def _open(exam: Exam, plan: Plan, comparison: Comparison) -> Look:
    with exam.store.writing() as state:
        left = exam.allowance(state, plan.retired)
        last = state.last_look
        resumed = (
            last if last and last.tick == plan.tick and exam.still_holds(last, plan.moves, left) else None
        )
        if (look := exam.open_look(state, left) or resumed) and look.candidate == comparison.working:
            return look
        look = Look(
            tick=plan.tick,
            k=left.k,
            level=left.level,
            seed=derive_seed(plan.seed, "exam", left.k, comparison.live, comparison.working),
            moves=plan.moves,
            live=comparison.live,
            candidate=comparison.working,
            attempts=tuple(each.attempt for each in comparison.adoptions),
            agent=exam.agent,
            exam=exam.store.keep(left.units),
            scoring=f"{exam.scoring} {READING}",
            hint=comparison.hint,
            saving=comparison.saving,
            seen=exam.store.keep(Seen(repeats=comparison.repeats)),
        )
        # The tick's winners are on record from here on, so that a new plan can finish the look with them.
        adoptions = (
            *state.adoptions,
            *(each for each in comparison.adoptions if each not in state.adoptions),
        )
        exam.store.commit(Events(look=look, adoptions=adoptions if state.moves == plan.moves else None))
    return look


def _within_margin(result: ExamResult, saving: Saving, at: int) -> str:
    points, rival = f"{saving.margin:g} points", f"release {saving.rivals[at]}"
    if result.status is Status.PASSED:
        return f"it {saving}, and loses less than {points} to release {' or '.join(map(str, saving.rivals))}"
    if result.status is Status.DEMOTED:
        return f"{result.reason.replace('the live release', rival)}, by more than {points}"
    return f"it was not proved to lose less than {points} to {rival}" if result.status else result.reason


def _take(runner: Runner, plan: Plan, look: Look, calls: int) -> Examined:
    """Under a margin, the candidate has to pass against each rival in turn. Each test has the look's whole
    level, since a false pass needs a false result against the best of them (intersection-union)."""
    store, saving = runner.store, look.saving
    own = set(store.get(Units, look.exam).hashes)
    tasks = [task for each in runner.domains_of(plan).values() for task in each.exam if task.identity in own]
    rivals = [store.release(number).profile for number in saving.rivals] if saving else [look.live]
    seen = store.get(Seen, look.seen) if look.seen else Seen()
    scoring, _, reading = look.scoring.partition(" ")
    if reading != READING:  # An earlier version began it. Its runs come from the cache, and are scored again.
        seen = Seen(repeats=seen.repeats)
        look = look.model_copy(update={"scoring": f"{scoring} {READING}"})
    with runner.evaluator(plan.tick, f"{plan.id} exam", "exam", calls) as evaluator:
        while True:
            at = len(seen.passed)
            order = units(tasks, seed := derive_seed(look.seed, at) if at else look.seed)
            profiles = store.profile(rivals[at]), store.profile(look.candidate)
            fresh = paired(
                evaluator, *profiles, order[len(seen.pairs) :], seed, repeats=seen.repeats, shuffled=True
            )
            pairs = chain(seen.pairs, eased(fresh, saving.margin if saving else 0))
            sizes = Counter(domain for unit in order for domain in {task.domain for task in unit})
            result = run_exam(pairs, sizes, look.level, look.hint, len(order))
            if result.status is not Status.PASSED or at + 1 == len(rivals):
                break
            seen = Seen(repeats=seen.repeats, passed=(*seen.passed, tuple(result.pairs)))
    runner.record(plan, "exam", evaluator.done)
    status = result.status
    reason = _within_margin(result, saving, at) if saving else result.reason
    if status is not Status.DEMOTED and too_many_missing(result.pairs):
        status = Status.FLAGGED
        reason = missing_note(evaluator.done) or "too many results are missing"
    repeated = f", and {seen.repeats} runs of each task" if seen.repeats > 1 else ""
    return Examined(
        check=Check(
            name="exam",
            status=status or Status.UNEXAMINED,
            reason=f"{reason} (use {look.k} of the exam, {by_luck(look.level)}{repeated})",
            cost=evaluator.meter.spent,
            gain=gain_of(seen.passed[0] if seen.passed else result.pairs),
            saving=saving,
        ),
        look=look.model_copy(
            update={
                "status": status,
                "seen": store.keep(seen.model_copy(update={"pairs": tuple(result.pairs)})),
            }
        ),
    )
