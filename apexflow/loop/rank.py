"""Which slots a tick works on, and why."""

from collections.abc import Sequence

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
    slots = rotated(sorted(evidence.slots) if candidates is None else candidates, rotation)
    rows = [evidence.row(slot) for slot in slots]
    chosen = [row.slot for row in rows if row.samples < min_samples][: max(explore, 0)]
    paying = [row for row in rows if _pays(row, floor, min_samples)]
    paying.sort(key=lambda row: (-row.return_per_cost, -row.samples))
    chosen += [row.slot for row in paying or rows if not row.demoted and row.slot not in chosen]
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
        return f"pays {row.return_per_cost:.1f} points for 100 calls"
    return "no slot pays, and it is this one's turn"


def _pays(row: SlotEvidence, floor: float, min_samples: int) -> bool:
    return row.samples >= min_samples and not row.demoted and row.return_per_cost >= floor
