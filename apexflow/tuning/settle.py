"""How a tick ends for its slots of numbers: one winner on top of another, then the exam and the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from apexflow.core.records import Attempt, Check, Numbers, Plan, Status, StatusChange, Tuned, Tuning, Verdict
from apexflow.core.redaction import redact
from apexflow.core.stats.exam import look_level
from apexflow.core.stats.gate import Decision, compose
from apexflow.core.values import Value, derive_seed
from apexflow.loop.run import Run
from apexflow.tuning.attempt import climb_of
from apexflow.tuning.exam import exam_benches, examine_value
from apexflow.tuning.search import mark
from apexflow.tuning.trials import Trials

MOST_KEPT = 20
"""Values of one slot that wait for a pass."""


class Settled(Value):
    attempts: tuple[Attempt, ...]
    tuned: dict[str, Tuned]
    stamps: tuple[StatusChange, ...]
    cost: int


def settle(run: Run, plan: Plan, attempts: Sequence[Attempt], calls: int) -> Settled:
    """`calls` are those that the tick has left."""
    if not run.numbers.specs:
        return Settled(attempts=tuple(attempts), tuned={}, stamps=(), cost=0)
    return run.once(plan, "settle", Settled, lambda: Settling(run, plan, calls).of(attempts))


@dataclass
class Settling:
    run: Run
    plan: Plan
    calls: int
    spent: int = 0
    stamps: list[StatusChange] = field(default_factory=list)
    winners: dict[str, list[Tuning]] = field(default_factory=dict)

    def of(self, attempts: Sequence[Attempt]) -> Settled:
        decided = tuple(map(self._stack, attempts))
        before = self.run.store.journal.state().tuned
        tuned = {slot: self._judge(slot, before.get(slot, Tuned())) for slot in self.run.numbers.specs}
        return Settled(attempts=decided, tuned=tuned, stamps=tuple(self.stamps), cost=self.spent)

    def _stack(self, attempt: Attempt) -> Attempt:
        """A slot has one value, so a second domain's winner has to beat the first's."""
        if attempt.verdict is not Verdict.ADOPT or attempt.numbers is None:
            return attempt
        winners, numbers = self.winners.setdefault(attempt.slot, []), attempt.numbers
        if winners:
            climb = climb_of(
                self.run, self.plan, attempt.slot, attempt.domain, (self.calls - self.spent) // 2
            )
            found = climb.screen(winners[-1].numbers, numbers)
            self.spent += found.cost
            reason = f"against this tick's other winner, {found.reason}"
            attempt = attempt.model_copy(
                update={"verdict": found.verdict, "reason": reason, "gain": found.gain}
            )
        if attempt.verdict is Verdict.ADOPT:
            winners.append(Tuning(attempt=attempt.id, tick=attempt.tick, slot=attempt.slot, numbers=numbers))
        return attempt

    def _judge(self, slot: str, tuned: Tuned) -> Tuned:
        """Each value stands alone, against the last that passed. A demoted one is dropped."""
        spec, looks = self.run.numbers.specs[slot], tuned.looks
        kept: list[Tuning] = []
        for value in (*tuned.values, *self.winners.get(slot, ())):
            if spec.fits(value.numbers) and self._is_due(value):
                passed = [each for each in kept if each.stamp is Status.PASSED and spec.fits(each.numbers)]
                stamp, looked = self._gate(value, passed[-1].numbers if passed else spec.start, looks + 1)
                value = value.model_copy(update={"stamp": stamp})
                looks = 0 if stamp is Status.PASSED else looks + looked
            if value.stamp is not Status.DEMOTED:
                kept = [value] if value.stamp is Status.PASSED else [*kept, value]
        waiting = [each for each in kept if each.stamp is not Status.PASSED]
        return Tuned(values=tuple(each for each in kept if each not in waiting[:-MOST_KEPT]), looks=looks)

    def _is_due(self, value: Tuning) -> bool:
        return value.stamp is Status.UNEXAMINED or (value.stamp is Status.FLAGGED and self.plan.span.again)

    def _gate(self, value: Tuning, proved: Numbers, look: int) -> tuple[Status, bool]:
        """The value's stamp, and whether a look was spent. As for a profile, the caller can only veto."""
        rings = self._ask_caller(value)
        clear = compose({check.name: check.status for check in rings}).verdict is Decision.PASS
        exam = self._examine(value, proved, look) if clear else None
        rings += [exam] if exam else []
        admission = compose({check.name: check.status for check in rings})
        passed = Status.PASSED if exam else value.stamp
        stamp = {Decision.PASS: passed, Decision.FLAG: Status.FLAGGED, Decision.DEMOTE: Status.DEMOTED}[
            admission.verdict
        ]
        if exam or stamp is not value.stamp or value.tick == self.plan.tick:
            deciding = [
                check for check in rings if check is exam or admission.checks[check.name] is not Decision.PASS
            ]
            reason = "; ".join(f"{check.name}: {check.reason}" for check in deciding)
            marks = (mark(value.slot, value.numbers),)
            self.stamps.append(
                StatusChange(attempt=value.attempt, slot=value.slot, stamp=stamp, reason=reason, marks=marks)
            )
        return stamp, exam is not None

    def _examine(self, value: Tuning, proved: Numbers, look: int) -> Check | None:
        trials = Trials(self.run.numbers.specs[value.slot], self.calls - self.spent)
        seed = derive_seed(self.plan.seed, "exam", value.attempt)
        check = examine_value(
            trials, exam_benches(self.run, self.plan, value), proved, value.numbers, look_level(look), seed
        )
        self.spent += trials.cost
        return check

    def _ask_caller(self, value: Tuning) -> list[Check]:
        try:
            statuses = dict(self.run.statuses(value)) if self.run.statuses else {}
        except Exception as error:
            reason = redact(f"the ring crashed: {type(error).__name__}: {error}")[:300]
            return [Check(name="caller", status=Status.FLAGGED, reason=reason)]
        return [
            Check(name=f"caller's {name}", status=str(status), reason=str(status))
            for name, status in statuses.items()
            if status is not None
        ]
