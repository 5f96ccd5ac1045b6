"""Where each tick's calls went, and how the slots' shares of the budget moved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from apexflow.core.records import Tick, Verdict
from apexflow.core.slot import SLOTS, for_slot, slot_name
from apexflow.report.ticks import gain_text

CHECKS = "checks"
"""Fresh validation, the checks and the exam."""
MOST_TICKS, NAMED_TICKS = 10, 5
COLUMN = 0.5
"""The part of a tick's width that is drawn level. The rest curves to the next tick."""


@dataclass(frozen=True)
class Flow:
    labels: list[str]
    top: float
    bands: dict[str, str]
    """For each slot, an SVG path on a canvas of 100 by 100."""


@dataclass(frozen=True)
class SlotTotal:
    slot: str
    calls: int
    attempts: int
    adopted: int
    gain: str
    """Of the last that was adopted."""
    share: float | None
    """Of the next tick's budget."""
    action: str


@dataclass(frozen=True)
class Budget:
    spent: Flow
    shares: Flow
    totals: list[SlotTotal]
    checks: int


def budget(ticks: Sequence[Tick]) -> Budget:
    """`ticks` are in order of time. Before the first, the slots have equal shares."""
    named = {slot_name(slot) for tick in ticks for slot in (*tick.budget_after, *tick.targets)}
    slots = [
        slot for slot in dict.fromkeys([*(each.name for each in SLOTS), *sorted(named)]) if slot in named
    ]
    latest = ticks[-MOST_TICKS:]
    label = "tick {}" if len(latest) <= NAMED_TICKS else "{}"
    first = ticks[0].budget_after if len(ticks) <= MOST_TICKS else {}
    start = {"start": {slot_name(slot): 1 / len(first) for slot in first}} if first else {}
    return Budget(
        spent=_flow({label.format(tick.number): _spent(tick) for tick in latest}, [*slots, CHECKS]),
        shares=_flow(start | {label.format(tick.number): _shares(tick) for tick in latest}, slots),
        totals=[_total(slot, ticks) for slot in slots],
        checks=sum(_spent(tick)[CHECKS] for tick in ticks),
    )


def _spent(tick: Tick) -> dict[str, int]:
    calls = {
        slot_name(slot): sum(each.calls for each in tick.attempts if each.slot == slot)
        for slot in tick.targets
    }
    return calls | {CHECKS: max(tick.cost - sum(calls.values()), 0)}


def _shares(tick: Tick) -> dict[str, float]:
    return {
        slot_name(slot): amount / sum(tick.budget_after.values())
        for slot, amount in tick.budget_after.items()
    }


def _total(slot: str, ticks: Sequence[Tick]) -> SlotTotal:
    attempts = [attempt for tick in ticks for attempt in tick.attempts if slot_name(attempt.slot) == slot]
    adopted = [attempt for attempt in attempts if attempt.verdict is Verdict.ADOPT]
    return SlotTotal(
        slot=slot,
        calls=sum(attempt.calls for attempt in attempts),
        attempts=len(attempts),
        adopted=len(adopted),
        gain=gain_text(adopted[-1]) if adopted else "",
        share=_shares(ticks[-1]).get(slot),
        action=for_slot(ticks[-1].actions, slot) or "",
    )


def _flow(amounts: Mapping[str, Mapping[str, float]], slots: Sequence[str]) -> Flow:
    top = max(sum(each.values()) for each in amounts.values()) or 1
    stacks = [accumulate([each.get(slot, 0) for slot in slots], initial=0.0) for each in amounts.values()]
    edges = [[100 - 100 * level / top for level in edge] for edge in zip(*stacks, strict=True)]
    bands = {slot: _band(*edge) for slot, edge in zip(slots, pairwise(edges), strict=True)}
    return Flow(list(amounts), top, bands)


def _band(lower: Sequence[float], upper: Sequence[float]) -> str:
    width = 100 / len(lower)
    sides = [(at + 0.5 + side * COLUMN / 2) * width for at in range(len(lower)) for side in (-1, 1)]
    xs = [0.0, *sides[1:-1], 100.0]
    out, back = ([(x, edge[at // 2]) for at, x in enumerate(xs)] for edge in (upper, lower))
    curves = (
        f"C{(x0 + x1) / 2:.2f},{y0:.2f} {(x0 + x1) / 2:.2f},{y1:.2f} {x1:.2f},{y1:.2f}"
        for (x0, y0), (x1, y1) in pairwise([*out, *reversed(back)])
    )
    return f"M0,{upper[0]:.2f} {' '.join(curves)}Z"
