"""How a tick ends for its slots of numbers: one winner on top of another, then the exam and the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from apexflow.core.records import Attempt, Check, Numbers, Plan, Status, StatusChange, Tuned, Tuning, Verdict
from apexflow.core.stats.exam import look_level
from apexflow.core.stats.gate import Decision
from apexflow.core.values import derive_seed
from apexflow.loop.checks.gate import admit, ask_caller, status_after
from apexflow.loop.tuner import Settled
from apexflow.loop.verdict import screen_candidate
from apexflow.tuning.exam import examine_value
from apexflow.tuning.search import mark
from apexflow.tuning.trials import Trials

if TYPE_CHECKING:
    from apexflow.tuning.slots import NumberSlots

MOST_KEPT = 20
"""Values of one slot that wait for a pass."""


@dataclass
class Settling:
    tuner: "NumberSlots"
    plan: Plan
    calls: int
    spent: int = 0
    statuses: list[StatusChange] = field(default_factory=list)
    winners: dict[str, list[Tuning]] = field(default_factory=dict)

    def of(self, attempts: Sequence[Attempt]) -> Settled:
        decided = tuple(map(self._stack, attempts))
        before = self.tuner.store.state().tuned
        tuned = {slot: self._judge(slot, before.get(slot, Tuned())) for slot in self.tuner.specs}
        return Settled(attempts=decided, tuned=tuned, statuses=tuple(self.statuses), cost=self.spent)

    def _stack(self, attempt: Attempt) -> Attempt:
        """A slot has one value, so a second domain's winner has to beat the first's."""
        if attempt.verdict is not Verdict.ADOPT or attempt.numbers is None:
            return attempt
        winners, numbers = self.winners.setdefault(attempt.slot, []), attempt.numbers
        if winners:
            climb = self.tuner.search(self.plan, attempt.slot, attempt.domain)
            trials = Trials(climb.trials.spec, (self.calls - self.spent) // 2)
            found = screen_candidate(replace(climb, start=winners[-1].numbers, trials=trials), numbers)
            self.spent += trials.cost
            reason = f"against this tick's other winner, {found['reason']}"
            attempt = attempt.model_copy(
                update={"verdict": found["verdict"], "reason": reason, "gain": found["gain"]}
            )
        if attempt.verdict is Verdict.ADOPT:
            winners.append(Tuning(attempt=attempt.id, tick=attempt.tick, slot=attempt.slot, numbers=numbers))
        return attempt

    def _judge(self, slot: str, tuned: Tuned) -> Tuned:
        """Each value stands alone, against the last that passed. A demoted one is dropped."""
        spec, looks = self.tuner.specs[slot], tuned.looks
        kept: list[Tuning] = []
        for value in (*tuned.values, *self.winners.get(slot, ())):
            if spec.fits(value.numbers) and self._is_due(value):
                passed = [each for each in kept if each.status is Status.PASSED and spec.fits(each.numbers)]
                status, looked = self._gate(value, passed[-1].numbers if passed else spec.start, looks + 1)
                value = value.model_copy(update={"status": status})
                looks = 0 if status is Status.PASSED else looks + looked
            if value.status is not Status.DEMOTED:
                kept = [value] if value.status is Status.PASSED else [*kept, value]
        waiting = [each for each in kept if each.status is not Status.PASSED]
        return Tuned(values=tuple(each for each in kept if each not in waiting[:-MOST_KEPT]), looks=looks)

    def _is_due(self, value: Tuning) -> bool:
        return value.status is Status.UNEXAMINED or (value.status is Status.FLAGGED and self.plan.span.again)

    def _gate(self, value: Tuning, proved: Numbers, look: int) -> tuple[Status, bool]:
        """The value's status, and whether a look was spent. As for a profile, the caller can only veto."""
        checks = list(ask_caller(self.tuner.statuses, value))
        exam = self._examine(value, proved, look) if admit(checks).verdict is Decision.PASS else None
        checks += [exam] if exam else []
        admission = admit(checks)
        status = status_after(admission.verdict, exam is not None) or value.status
        if exam or status is not value.status or value.tick == self.plan.tick:
            deciding = [c for c in checks if c is exam or admission.checks[c.name] is not Decision.PASS]
            reason, marks = (
                "; ".join(f"{c.name}: {c.reason}" for c in deciding),
                (mark(value.slot, value.numbers),),
            )
            self.statuses.append(
                StatusChange(
                    attempt=value.attempt, slot=value.slot, status=status, reason=reason, marks=marks
                )
            )
        return status, exam is not None

    def _examine(self, value: Tuning, proved: Numbers, look: int) -> Check | None:
        trials = Trials(self.tuner.specs[value.slot], self.calls - self.spent)
        seed = derive_seed(self.plan.seed, "exam", value.attempt)
        check = examine_value(
            trials, self.tuner.exam_benches(self.plan, value), proved, value.numbers, look_level(look), seed
        )
        self.spent += trials.cost
        return check
