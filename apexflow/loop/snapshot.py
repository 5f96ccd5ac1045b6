"""One read-only view of what each slot has returned lately."""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from statistics import fmean

from pydantic import Field

from apexflow.core.records import Attempt, Status, Verdict
from apexflow.core.slot import for_slot, slot_name
from apexflow.core.state import Events
from apexflow.core.values import Value
from apexflow.store.store import Store

WINDOW = 10
"""Ticks. Neither an early win nor a demotion lasts for ever."""
LEADERS = 5
EMPTY_IN_A_ROW = 2


class SlotEvidence(Value):
    slot: str
    return_per_cost: float
    """Points for 100 calls."""
    samples: int
    demoted: int = 0
    flagged: int = 0
    passed: int = 0
    mean_return: float = 0
    cost: float = 0
    """Hundreds of calls for an attempt."""
    diminishing: bool = False
    proposes_nothing: bool = False
    """Its last attempts found failures, and yet had nothing new to try."""


class Leader(Value):
    profile: str
    """Or the hash of a value, in a domain of problems."""
    attempt: str
    score: float
    tasks: int


class Snapshot(Value):
    slots: dict[str, SlotEvidence] = Field(default_factory=dict)
    leaderboard: dict[str, list[Leader]] = Field(default_factory=dict)
    """For each domain, the best profiles by their score on validation tasks."""
    ticks: int = 0
    attempts: int = 0
    adopted: int = 0
    releases: int = 0

    def row(self, slot: str) -> SlotEvidence:
        """Under the name that was asked for, however the records spell it."""
        found = for_slot(self.slots, slot) or SlotEvidence(slot=slot, return_per_cost=0, samples=0)
        return found if found.slot == slot else found.model_copy(update={"slot": slot})


class Recent(Value):
    """The last ticks' attempts, oldest first, and the latest status of each."""

    attempts: tuple[Attempt, ...]
    statuses: dict[str, Status]
    demoted_marks: tuple[str, ...]


def snapshot(store: Store) -> Snapshot:
    """Each slot's return, samples and statuses, each domain's leaderboard, and the archive's counts."""
    state, seen = store.state(), recent(store)
    return Snapshot(
        slots=slot_evidence(seen),
        leaderboard=_leaderboard(seen),
        ticks=state.ticks,
        attempts=state.attempts,
        adopted=state.adopted,
        releases=state.releases,
    )


def recent(store: Store, ticks: int = WINDOW) -> Recent:
    return window(store.events(), ticks)


def window(latest_first: Iterable[Events], ticks: int = WINDOW) -> Recent:
    taken: list[Events] = []
    for events in latest_first:
        taken.insert(0, events)
        ticks -= events.tick is not None
        if not ticks:
            break
    statuses = [change for events in taken for change in events.statuses]
    return Recent(
        attempts=tuple(attempt for events in taken for attempt in events.attempts),
        statuses={change.attempt: change.status for change in statuses},
        demoted_marks=tuple(
            mark for each in statuses if each.status is Status.DEMOTED for mark in each.marks
        ),
    )


def slot_evidence(seen: Recent) -> dict[str, SlotEvidence]:
    groups: dict[str, list[Attempt]] = {}
    for attempt in seen.attempts:
        groups.setdefault(slot_name(attempt.slot), []).append(attempt)
    return {own[-1].slot: _evidence(own[-1].slot, own, seen) for own in groups.values()}


def returned(attempt: Attempt, demoted: Collection[str]) -> float:
    """Validated points. A rejected or demoted attempt returns nothing, and still costs."""
    counts = attempt.verdict is Verdict.ADOPT and attempt.id not in demoted
    return max(attempt.gain.points, 0.0) if counts and attempt.gain else 0.0


def _evidence(slot: str, attempts: Sequence[Attempt], seen: Recent) -> SlotEvidence:
    statuses = [seen.statuses.get(attempt.id) for attempt in attempts]
    lost = demoted(seen)
    returns = [returned(attempt, lost) for attempt in attempts]
    cost = fmean(attempt.cost for attempt in attempts) / 100
    return SlotEvidence(
        slot=slot,
        return_per_cost=fmean(returns) / cost if cost else 0.0,
        samples=len(attempts),
        demoted=statuses.count(Status.DEMOTED),
        flagged=statuses.count(Status.FLAGGED),
        passed=statuses.count(Status.PASSED),
        mean_return=fmean(returns),
        cost=cost,
        diminishing=len(returns) > 3 and all(later < earlier for earlier, later in pairwise(returns[-4:])),
        proposes_nothing=sum(map(_is_empty, attempts[-EMPTY_IN_A_ROW:])) == EMPTY_IN_A_ROW,
    )


def _is_empty(attempt: Attempt) -> bool:
    if attempt.candidate:  # One with no marks only takes something away.
        return not (attempt.marks or attempt.verdict is Verdict.ADOPT)
    return not (attempt.numbers or attempt.gain or attempt.nothing_failed)


def demoted(seen: Recent) -> set[str]:
    return {attempt for attempt, status in seen.statuses.items() if status is Status.DEMOTED}


def _leaderboard(seen: Recent) -> dict[str, list[Leader]]:
    boards: dict[str, dict[str, Leader]] = {}
    lost = demoted(seen)
    for attempt in seen.attempts:
        key = attempt.marks[0] if attempt.numbers and not attempt.estimate else attempt.candidate
        if key and (gain := attempt.gain) and attempt.id not in lost:
            leader = Leader(profile=key, attempt=attempt.id, score=gain.after, tasks=gain.tasks)
            boards.setdefault(attempt.domain, {})[key] = leader
    return {
        name: sorted(rows.values(), key=lambda row: -row.score)[:LEADERS] for name, rows in boards.items()
    }
