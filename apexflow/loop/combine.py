"""Applies a tick's winners in rank order. Each must still help on top of the others, and harm no domain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from apexflow.core.profile import Profile, carry, changed_slots, marks, starts_holding
from apexflow.core.records import Adoption, Adoptions, Attempt, Plan, Record, Verdict
from apexflow.core.slot import slot_name
from apexflow.core.stats.pairs import Pair, gain_of
from apexflow.core.stats.screen import check_harm, screen
from apexflow.core.values import derive_seed
from apexflow.evaluation.compare import in_passes, missing_note
from apexflow.evaluation.domain import Domain, units
from apexflow.evaluation.evaluator import Evaluator
from apexflow.evaluation.meter import Purpose
from apexflow.loop.checks.chain import cited_hash
from apexflow.loop.runner import Runner
from apexflow.loop.verdict import changes_of, explain, harm
from apexflow.loop.worth import at_price, may_lose, price
from apexflow.slots.writing.wording import clashes
from apexflow.store.store import Store

SHARE = 0.5
"""Of the calls that the search left."""
PATIENCE = 20
"""Two winners often mend the same fault. A second that is given up early may be proposed again."""


class Combined(Record):
    working: str
    attempts: tuple[Attempt, ...]
    adoptions: Adoptions
    """All by which the working profile differs from the live one, from earlier ticks too."""


def combine(runner: Runner, token_cap: int, plan: Plan, attempts: Sequence[Attempt]) -> Combined:
    def work() -> Combined:
        limit = int(SHARE * (plan.total - sum(attempt.cost for attempt in attempts)))
        winners = sum(map(_has_won, attempts))
        start = store.profile(plan.start)
        domains = runner.domains_of(plan)
        with runner.evaluator(plan.tick, f"{plan.id} combine", "combine", limit) as evaluator:
            stack = Stack(store, domains, token_cap, plan, evaluator, start, winners * len(domains) - 1)
            decided = [stack.add(each) if _has_won(each) else each for each in attempts]
            if starts_holding(start, stack.top):
                decided = [
                    stack.add(each) if _was_masked(store, start, first) else each
                    for first, each in zip(attempts, decided, strict=True)
                ]
        runner.record(plan, "combine", evaluator.done)
        adoptions = (*plan.adoptions, *stack.adoptions)
        return Combined(working=store.keep(stack.top), attempts=tuple(decided), adoptions=adoptions)

    store = runner.store
    return store.once(plan, "combine", Combined, work)


def _has_won(attempt: Attempt) -> bool:
    return attempt.verdict is Verdict.ADOPT and attempt.candidate is not None


def _was_masked(store: Store, start: Profile, attempt: Attempt) -> bool:
    """While replies have the wrong form, they score nothing however much else a change puts right."""
    if _has_won(attempt) or not (attempt.candidate and attempt.gain and attempt.gain.points >= 0):
        return False
    return store.profile(attempt.candidate).setup.topology == start.setup.topology


@dataclass
class Stack:
    store: Store
    domains: Mapping[str, Domain]
    token_cap: int
    plan: Plan
    evaluator: Evaluator
    top: Profile
    comparisons: int
    """The most that are still to come. They share the calls."""
    adoptions: tuple[Adoption, ...] = ()

    def add(self, attempt: Attempt) -> Attempt:
        store = self.store
        slot = attempt.slot
        spent = self.evaluator.meter.spent
        assert attempt.candidate
        self.evaluator.meter.purpose = Purpose(attempt.tick, attempt.key)
        start = store.profile(self.plan.start)
        candidate = store.profile(attempt.candidate)
        stacked = self.top
        # Another model brings with it what it was taught in other slots.
        taught = (name for name in map(slot_name, changed_slots(start, candidate)) if name != slot_name(slot))
        for name in (slots := (slot, *taught)):
            stacked = carry(name, start, candidate, stacked)
        stacked, found = self._without_clashes(start, stacked)
        found = found if "verdict" in found else found | self._validate(attempt, stacked)
        attempt = attempt.model_copy(
            update=found | {"cost": attempt.cost + self.evaluator.meter.spent - spent}
        )
        if attempt.verdict is Verdict.ADOPT:
            self.adoptions += tuple(self._adoption(attempt, name, stacked) for name in slots)
            self.top = stacked
        return attempt

    def _adoption(self, attempt: Attempt, slot: str, stacked: Profile) -> Adoption:
        store, provenance = self.store, attempt.provenance
        if (stacked.id, slot) != (attempt.candidate, attempt.slot):
            provenance = provenance.model_copy(update={"traces": cited_hash(store, stacked, slot)})
        return Adoption(
            attempt=attempt.id, slot=slot, parent=store.keep(self.top), candidate=store.keep(stacked),
            marks=marks(self.top, stacked, slot), provenance=provenance,
        )  # fmt: skip

    def _without_clashes(self, start: Profile, stacked: Profile) -> tuple[Profile, dict[str, Any]]:
        """Two slots see the same failures, so a writer often makes one of its changes in both.
        Also gives the fields of the attempt that this changes."""
        held = self.top.entries()
        others = [entry.text for key, entry in held.items() if key not in start.entries()]
        new = [entry for key, entry in stacked.entries().items() if key not in held]
        if not (gone := [entry for entry in new if any(clashes(entry.text, each) for each in others)]):
            return stacked, {}
        if gone == new or self.top.ids_beyond(stacked):  # What it removes may go with what it repeats.
            reason = "it repeats or contradicts another winner of this tick"
            return stacked, {"verdict": Verdict.REJECT, "reason": reason}
        rest = stacked.keeping(lambda part: part not in gone)
        return rest, changes_of(self.top, rest)

    def _validate(self, attempt: Attempt, stacked: Profile) -> dict[str, Any]:
        if stacked.id == self.top.id:
            return {"verdict": Verdict.REJECT, "reason": "another winner of this tick made the same change"}
        if stacked.added_tokens > max(self.token_cap, self.top.added_tokens):
            return {
                "verdict": Verdict.REJECT,
                "reason": "with the other winners, the prompt is longer than `prompt_tokens` allows",
            }
        domains, found = dict(self.domains), dict[str, Any]()
        own = domains.pop(attempt.domain)
        compared = self.evaluator, self.top, stacked, self.plan.margin
        if self.adoptions:
            tally = at_price(
                partial(screen, patience=PATIENCE), self._pairs(stacked, own), partial(price, *compared)
            )
            reason = f"on top of the other winners, {explain(tally, missing_note(self.evaluator.done))}"
            found = {
                "verdict": tally.verdict(),
                "reason": reason,
                "gain": gain_of(tally.pairs) or attempt.gain,
            }
            if tally.verdict() is Verdict.REJECT and not tally.is_clear():
                return found | {"verdict": Verdict.INCONCLUSIVE, "tried": ()}
            if tally.verdict() is not Verdict.ADOPT:
                return found
        harmed = harm(
            (name, at_price(check_harm, self._pairs(stacked, each), partial(may_lose, *compared)))
            for name, each in domains.items()
        )
        return found | dict(zip(("verdict", "reason"), harmed or (), strict=False))

    def _pairs(self, stacked: Profile, domain: Domain) -> Iterator[Pair]:
        share = (
            self.evaluator.meter.left // max(self.comparisons, 1) // self.evaluator.cost(self.top, stacked)
        )
        self.comparisons -= 1
        seed = derive_seed(self.plan.seed, "combine", stacked.id)
        return islice(
            in_passes(self.evaluator, self.top, stacked, units(domain.validation, seed)[:share], seed), share
        )
