"""Which slots a tick works on, why, and with how many calls. A replay under another policy uses these too."""

from collections.abc import Iterable, Mapping, Sequence

from apexflow.core.errors import InputError
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.slot import for_slot
from apexflow.loop.budget import LEAST_CALLS, Line, Portfolio, reallocate, scale
from apexflow.loop.snapshot import SlotEvidence, Snapshot


def rank_slots(
    evidence: Snapshot,
    candidates: Sequence[str] | None = None,
    *,
    k: int = 2,
    floor: float = 0.5,
    min_samples: int = 2,
    explore: int = 1,
    rotation: int = 0,
) -> list[str]:
    """Up to `k` slots: `explore` of the little tried, then those that pay, the best first."""
    if not isinstance(evidence, Snapshot) or isinstance(candidates, str):
        raise InputError("`rank_slots` takes what `snapshot(store)` returns, and a list of slots.")
    slots = rotated(sorted(evidence.slots) if candidates is None else candidates, rotation)
    rows = [evidence.row(slot) for slot in slots]
    chosen = [row.slot for row in rows if row.samples < min_samples][: max(explore, 0)]
    paying = [row for row in rows if _pays(row, floor, min_samples)]
    paying.sort(key=lambda row: (-row.return_per_cost, -row.samples))
    in_turn = sorted(rows, key=lambda row: row.proposes_nothing)
    chosen += [row.slot for row in paying or in_turn if not row.demoted and row.slot not in chosen]
    return chosen[: max(k, 0)]


def rotated(slots: Sequence[str], rotation: int) -> list[str]:
    distinct = list(dict.fromkeys(slots))
    by = rotation % len(distinct) if distinct else 0
    return distinct[by:] + distinct[:by]


def why_chosen(evidence: Snapshot, slot: str, floor: float, min_samples: int) -> str:
    row = evidence.row(slot)
    if row.samples < min_samples:
        return f"little tried ({row.samples} of {min_samples} attempts)"
    if _pays(row, floor, min_samples):
        return "its recent attempts gained enough for their cost"
    return "no slot is gaining enough for its cost, and it is this one's turn"


def _pays(row: SlotEvidence, floor: float, min_samples: int) -> bool:
    """Attempts with nothing new cost little, so one early win would keep such a slot above the floor."""
    is_sound = not (row.demoted or row.proposes_nothing)
    return is_sound and row.samples >= min_samples and row.return_per_cost >= floor


def allot(
    evidence: Snapshot,
    slots: Sequence[str],
    budgets: Mapping[str, float],
    loop: LoopSettings,
    rotation: int,
    domains: int = 1,
    first: Iterable[str] = (),
) -> dict[str, int]:
    """A tick's targets in rank order, each with its calls. Those in `first` go before all others."""
    targets = rank_slots(
        evidence, slots, k=loop.top_k, floor=loop.floor, min_samples=loop.min_samples,
        explore=loop.explore, rotation=rotation,
    ) or rotated(slots, rotation)[: loop.top_k]  # fmt: skip
    targets = list(dict.fromkeys([*first, *targets]))[: loop.top_k]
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
