"""From evidence to calls, as pure functions: a tick uses them, and so does a replay under another policy."""

from collections.abc import Mapping, Sequence

from apexflow.core.settings.loop import LoopSettings
from apexflow.core.slot import for_slot
from apexflow.loop.budget import LEAST_CALLS, Line, Portfolio, reallocate, scale
from apexflow.loop.rank import rank_slots, rotated
from apexflow.loop.snapshot import SlotEvidence, Snapshot


def allot(
    evidence: Snapshot,
    slots: Sequence[str],
    budgets: Mapping[str, float],
    loop: LoopSettings,
    rotation: int,
    domains: int = 1,
) -> dict[str, int]:
    """A tick's targets in rank order, each with its calls."""
    targets = rank_slots(
        evidence, slots, k=loop.top_k, floor=loop.floor, min_samples=loop.min_samples,
        explore=loop.explore, rotation=rotation,
    ) or rotated(slots, rotation)[: loop.top_k]  # fmt: skip
    return scale({slot: _budget(slot, budgets, loop) for slot in targets}, loop.budget, domains)


def next_budgets(
    evidence: Mapping[str, SlotEvidence],
    slots: Sequence[str],
    budgets: Mapping[str, float],
    loop: LoopSettings,
) -> Portfolio:
    rows = {slot: Snapshot(slots=dict(evidence)).row(slot) for slot in slots}
    lines = [
        Line(
            name=slot,
            budget=_budget(slot, budgets, loop),
            cost=row.cost,
            mean_return=row.mean_return,
            samples=row.samples,
            diminishing=row.diminishing,
        )
        for slot, row in rows.items()
    ]
    return reallocate(lines, loop.policy, LEAST_CALLS, loop.budget / 2)


def _budget(slot: str, budgets: Mapping[str, float], loop: LoopSettings) -> float:
    """Before it is scaled to the tick's total. Every slot starts with an equal share."""
    budget = for_slot(budgets, slot)
    return loop.budget / 2 / loop.top_k if budget is None else budget
