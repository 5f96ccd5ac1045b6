"""Applies a tick's winners in rank order. Each must still help on top of the others, and harm no domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from apexflow.core.changes import carry, marks, starts_holding
from apexflow.core.profile import Profile
from apexflow.core.records import Adoption, Attempt, Plan, Verdict
from apexflow.core.render import added_tokens
from apexflow.core.stats.pairs import Pair, gain_of, too_many_missing
from apexflow.core.stats.screen import check_harm, screen
from apexflow.core.values import Value, derive_seed
from apexflow.evaluation.compare import paired
from apexflow.evaluation.domain import Domain, units
from apexflow.evaluation.evaluator import Evaluator
from apexflow.loop.checks.chain import cited_hash
from apexflow.loop.evolve import explain, price
from apexflow.loop.run import Run

SHARE = 0.5
"""Of the calls that the search left."""
PATIENCE = 20
"""Two winners often mend the same fault. A second that is given up early may be proposed again."""


class Combined(Value):
    working: str
    attempts: tuple[Attempt, ...]
    held: tuple[Adoption, ...]
    """All by which the working profile differs from the live one, from earlier ticks too."""


def combine(run: Run, plan: Plan, attempts: Sequence[Attempt]) -> Combined:
    def work() -> Combined:
        limit = int(SHARE * (plan.total - sum(attempt.cost for attempt in attempts)))
        winners, start = sum(map(_has_won, attempts)), run.store.profile(plan.start)
        with run.evaluator(f"{plan.id} combine", f"Tick {plan.tick}: combine", limit) as evaluator:
            stack = Stack(run, plan, evaluator, start, winners * len(run.domains) - 1)
            decided = [stack.add(each) if _has_won(each) else each for each in attempts]
            if starts_holding(start, stack.top):
                decided = [
                    stack.add(each) if _was_masked(first) else each
                    for first, each in zip(attempts, decided, strict=True)
                ]
        run.record(plan, "combine", evaluator.done)
        return Combined(
            working=run.store.keep(stack.top), attempts=tuple(decided), held=(*plan.held, *stack.held)
        )

    return run.once(plan, "combine", Combined, work)


def _has_won(attempt: Attempt) -> bool:
    return attempt.verdict is Verdict.ADOPT and attempt.candidate is not None


def _was_masked(attempt: Attempt) -> bool:
    """While replies have the wrong form, they score nothing however much else a change puts right."""
    unharmful = attempt.candidate and attempt.gain and attempt.gain.points >= 0
    return bool(unharmful) and not _has_won(attempt) and attempt.slot != "topology"


@dataclass
class Stack:
    run: Run
    plan: Plan
    evaluator: Evaluator
    top: Profile
    comparisons: int
    """The most that are still to come. They share the calls."""
    held: tuple[Adoption, ...] = ()

    def add(self, attempt: Attempt) -> Attempt:
        store, slot, spent = self.run.store, attempt.slot, self.evaluator.meter.spent
        assert attempt.candidate
        stacked = carry(slot, store.profile(self.plan.start), store.profile(attempt.candidate), self.top)
        found = self._validate(attempt, stacked)
        attempt = attempt.model_copy(
            update=found | {"cost": attempt.cost + self.evaluator.meter.spent - spent}
        )
        if attempt.verdict is Verdict.ADOPT:
            provenance = attempt.provenance
            if stacked.id != attempt.candidate:
                provenance = provenance.model_copy(update={"traces": cited_hash(store, stacked, slot)})
            parent, candidate, added = (
                store.keep(self.top),
                store.keep(stacked),
                marks(self.top, stacked, slot),
            )
            self.held += (
                Adoption(
                    attempt=attempt.id,
                    slot=slot,
                    parent=parent,
                    candidate=candidate,
                    marks=added,
                    provenance=provenance,
                ),
            )
            self.top = stacked
        return attempt

    def _validate(self, attempt: Attempt, stacked: Profile) -> dict[str, Any]:
        if stacked.id == self.top.id:
            return {"verdict": Verdict.REJECT, "reason": "another winner of this tick made the same change"}
        if added_tokens(stacked) > max(self.run.settings.loop.prompt_tokens, added_tokens(self.top)):
            return {"verdict": Verdict.REJECT, "reason": "with the other winners it passes `prompt_tokens`"}
        domains, found = self.run.domains_of(self.plan), dict[str, Any]()
        own = domains.pop(attempt.domain)
        if self.held:
            tally = screen(self._pairs(stacked, own), price(self.evaluator, self.top, stacked), PATIENCE)
            reason = f"on top of the other winners, {explain(tally, self.evaluator)}"
            found = {
                "verdict": tally.verdict(),
                "reason": reason,
                "gain": gain_of(tally.pairs) or attempt.gain,
            }
            if tally.verdict() is Verdict.REJECT and not tally.is_clear():
                return found | {"verdict": Verdict.INCONCLUSIVE, "tried": ()}
            if tally.verdict() is not Verdict.ADOPT:
                return found
        for name, domain in domains.items():
            tally = check_harm(self._pairs(stacked, domain))
            if tally.shows_harm:
                return found | {
                    "verdict": Verdict.REJECT,
                    "reason": f"it harms {name}: {gain_of(tally.pairs)}",
                }
            if not tally.pairs or too_many_missing(tally.pairs):
                return found | {
                    "verdict": Verdict.INCONCLUSIVE,
                    "reason": f"it could not be checked on {name}",
                }
        return found

    def _pairs(self, stacked: Profile, domain: Domain) -> Iterator[Pair]:
        share = (
            self.evaluator.meter.left // max(self.comparisons, 1) // self.evaluator.cost(self.top, stacked)
        )
        self.comparisons -= 1
        seed = derive_seed(self.plan.seed, "combine", stacked.id)
        return paired(self.evaluator, self.top, stacked, units(domain.validation, seed)[:share], seed)
