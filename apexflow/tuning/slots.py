"""A run's slots of numbers: what scores each, which value is in use, and how a tick ends for them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.evidence import Propose
from apexflow.core.records import Attempt, Check, Numbers, Plan, Status, StatusChange, Tuned, Tuning, Verdict
from apexflow.core.slot import find_slot
from apexflow.core.stats.exam import look_level
from apexflow.core.stats.gate import Decision
from apexflow.core.values import derive_seed, digest
from apexflow.loop.checks.gate import Statuses, admit, ask_caller, status_after
from apexflow.loop.snapshot import recent
from apexflow.loop.tuner import Settled
from apexflow.loop.verdict import screen_candidate
from apexflow.store.store import Store
from apexflow.tuning.problems import Bench, Effort
from apexflow.tuning.replay import NAME, replay_bench, replays
from apexflow.tuning.search import Climb, mark
from apexflow.tuning.spec import SEARCH_SPECS, Spec, as_spec
from apexflow.tuning.trials import Trials, examine_value


@dataclass(frozen=True)
class NumberSlots:
    """The loop's `Tuner`."""

    store: Store
    specs: Mapping[str, Spec] = field(default_factory=dict)
    given: Mapping[str, Sequence[Bench]] = field(default_factory=dict)
    """The caller's problems, by slot. A search slot that has none replays recorded searches."""
    effort: Effort = field(default_factory=Effort)
    propose: Propose | None = None
    statuses: Statuses | None = None

    @property
    def slots(self) -> Collection[str]:
        return self.specs.keys()

    @property
    def setting(self) -> str:
        specs = {slot: [spec.numbers, sorted(spec.whole)] for slot, spec in self.specs.items()}
        problems = {
            slot: [
                [bench.name, [[p.name for p in split] for split in bench.splits.values()]] for bench in own
            ]
            for slot, own in self.given.items()
        }
        return digest(specs, problems, self.effort)

    def benches(self, slot: str, numbers: Mapping[str, Numbers]) -> Sequence[Bench]:
        """Empty while there are too few searches to replay."""
        if slot in self.given:
            return self.given[slot]
        bench = replay_bench(replays(self.store), slot, numbers)
        return [bench] if bench else []

    def domains(self, slot: str, numbers: Mapping[str, Numbers]) -> list[str]:
        """Replays cost so little that one gain would keep a slot first, so it waits for a new search."""
        tried = max((each.tick for each in recent(self.store).attempts if each.slot == slot), default=0)
        has_news = slot in self.given or any(replay.tick >= tried for replay in replays(self.store))
        return [bench.name for bench in self.benches(slot, numbers) if has_news]

    def exam_benches(self, plan: Plan, value: Tuning) -> Sequence[Bench]:
        """The caller's exam problems, or else the searches that were recorded after the value was adopted."""
        if value.slot in self.given:
            return [bench for bench in self.given[value.slot] if bench.exam]
        later = [
            each.problem(value.slot, plan.numbers) for each in replays(self.store) if each.tick > value.tick
        ]
        return [Bench(NAME, (), (), later, replayed=True)]

    def search(self, plan: Plan, slot: str, domain: str) -> Climb:
        others = {bench.name: bench for bench in self.benches(slot, plan.numbers)}
        bench = others.pop(domain)
        trials = Trials(self.specs[slot], plan.calls_for(slot))
        return Climb(
            slot, bench, plan.numbers[slot], trials, self.effort, derive_seed(plan.seed, slot, domain),
            self.propose, list(others.values()), plan.barred,
        )  # fmt: skip

    def settle(self, plan: Plan, attempts: Sequence[Attempt], calls: int) -> Settled:
        if not self.specs:
            return Settled(attempts=tuple(attempts))
        return self.store.once(plan, "settle", Settled, lambda: Settling(self, plan, calls).of(attempts))

    def in_use(self, tuned: Mapping[str, Tuned], admitted: Collection[Status]) -> dict[str, Numbers]:
        """Each slot's latest value with an admitted status. Search slots steer even if not evolving."""
        numbers = {slot: spec.start for slot, spec in self.specs.items()}
        for slot, spec in {**SEARCH_SPECS, **self.specs}.items():
            for each in tuned.get(slot, Tuned()).values:
                if each.status in admitted and spec.fits(each.numbers):
                    numbers[slot] = each.numbers
        return numbers


def number_slots(
    store: Store,
    slots: Sequence[str],
    specs: Mapping[str, Any],
    benches: Sequence[Bench],
    effort: Effort,
    has_tasks: bool,
) -> NumberSlots:
    if taken := [slot for slot in specs if find_slot(slot)]:
        raise InputError(f"`specs` names {taken[0]!r}, which is an agent slot. Give your slot another name.")
    own = {slot: as_spec(slot, specs.get(slot)) for slot in slots if not find_slot(slot)}
    scored = [slot for slot in own if slot in specs or not has_tasks] or list(own)
    given = {slot: found for slot in scored if (found := _benches_of(slot, own[slot], benches))}
    if benches and not given:
        raise InputError(
            f"Domain {benches[0].name!r} holds problems, and `slots` has no slot to evolve on them. "
            f"Add {' or '.join(SEARCH_SPECS)}, or a slot of your own with its spec."
        )
    for slot, spec in own.items():
        if slot not in given and slot not in SEARCH_SPECS:
            raise InputError(f"Nothing scores the slot {slot!r}. Add a domain of problems to `domains`.")
        if slot in SEARCH_SPECS and has_tasks:
            _check_steers(slot, spec)
    return NumberSlots(store, own, given, effort)


def _benches_of(slot: str, spec: Spec, benches: Sequence[Bench]) -> list[Bench]:
    by_name = {bench.name: bench for bench in benches}
    names = by_name if spec.domains is None else spec.domains
    if unknown := [name for name in names if name not in by_name]:
        raise InputError(
            f"The spec of {slot!r} names the domain {unknown[0]!r}. Give a list from: {', '.join(by_name)}."
        )
    return [by_name[name] for name in names]


def _check_steers(slot: str, spec: Spec) -> None:
    known = SEARCH_SPECS[slot].numbers
    for name, (_, low, high) in spec.numbers.items():
        if name not in known or low < known[name][1] or high > known[name][2]:
            allowed = ", ".join(f"{each} ({least} to {most})" for each, (_, least, most) in known.items())
            raise InputError(f"{slot!r} steers the search on tasks, so its spec may hold only: {allowed}.")


MOST_KEPT = 20
"""Values of one slot that wait for a pass."""


@dataclass
class Settling:
    tuner: NumberSlots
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
        winners = self.winners.setdefault(attempt.slot, [])
        numbers = attempt.numbers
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
            reason = "; ".join(f"{c.name}: {c.reason}" for c in deciding)
            marks = (mark(value.slot, value.numbers),)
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
