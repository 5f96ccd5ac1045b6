"""Evolves the rule that moves the budget, by replaying the archive under other rules.

A replay gives each past tick the evidence that it had, ranks and scales as a tick does, and is paid at the
rates that the slots then earned, from that tick to the end of its window. Every rule spends the same total,
and a slot's return is taken to rise with the square root of its calls.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

from apexflow.core.evidence import Propose
from apexflow.core.policy import PolicyRound, ReallocationPolicy
from apexflow.core.records import Tick, Verdict
from apexflow.core.redaction import redact
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.values import derive_seed
from apexflow.loop.rank import allot, next_budgets
from apexflow.loop.snapshot import SlotEvidence, Snapshot, demoted, recent, returned, slot_evidence, window
from apexflow.store.store import Store
from apexflow.tuning.problems import Bench, Effort, Problem
from apexflow.tuning.search import Climb
from apexflow.tuning.spec import Spec
from apexflow.tuning.trials import Trials

SLOT = "reallocation"
TICKS = 40
WINDOWS = 4
SHORTEST = 2
"""Ticks in a window."""


@dataclass(frozen=True)
class Past:
    """One tick: what was known before it and after it, and the points and calls of each slot in it."""

    before: Snapshot
    after: Mapping[str, SlotEvidence]
    earned: Mapping[str, tuple[float, int]]


@dataclass(frozen=True)
class Archive:
    ticks: Sequence[Past]
    loop: LoopSettings
    _budgets: dict[ReallocationPolicy, list[dict[str, float]]] = field(default_factory=dict)

    @property
    def slots(self) -> list[str]:
        return list(dict.fromkeys(slot for tick in self.ticks for slot in tick.earned))

    @property
    def windows(self) -> list[range]:
        """Oldest first. Ticks that are left over join the oldest."""
        count = len(self.ticks)
        size = max(SHORTEST, count // WINDOWS)
        ends = range(size + count % size, count + 1, size)
        return [range(0 if end == ends[0] else end - size, end) for end in ends]

    def problems(self, ticks: range) -> list[Problem]:
        """The archive's first tick had no evidence, so every rule does the same there."""
        return [Problem(f"tick {at}", partial(self.score, at, ticks.stop), 0) for at in ticks if at]

    def score(self, at: int, end: int, value: Mapping[str, Any], seed: int) -> float:
        """What the tick would have earned. The seed draws whose turn it is, and resamples what followed."""
        policy = ReallocationPolicy(**value)
        slots = self.slots
        draw = random.Random(f"{seed} {at}")
        loop = self.loop.under(policy)
        calls = allot(
            self.ticks[at].before, slots, self._budgets_of(loop)[at], loop, draw.randrange(len(slots))
        )
        rates = {slot: _rate(slot, self.ticks[at:end], draw) for slot in slots}
        return sum(rates[slot] * math.sqrt(spent) for slot, spent in calls.items()) / 100

    def _budgets_of(self, loop: LoopSettings) -> list[dict[str, float]]:
        """Before each tick, had the rule been in force all along."""
        if loop.policy not in self._budgets:
            budgets = self._budgets[loop.policy] = [{}]
            for tick in self.ticks:
                budgets.append(next_budgets(tick.after, self.slots, budgets[-1], loop).budgets)
        return self._budgets[loop.policy]


def _rate(slot: str, ticks: Sequence[Past], draw: random.Random) -> float:
    """Points for the root of a call. A slot that was not tried is not assumed to pay."""
    seen = [tick.earned[slot] for tick in ticks if slot in tick.earned]
    sample = draw.choices(seen, k=len(seen))
    return fmean(points / math.sqrt(calls or 1) for points, calls in sample) if seen else 0.0


def read_archive(store: Store, loop: LoopSettings) -> Archive:
    events = list(store.events())[::-1]
    ends = [(at, each.tick) for at, each in enumerate(events) if each.tick and each.attempts][-TICKS:]
    lost = demoted(recent(store, len(events)))

    def evidence(end: int) -> dict[str, SlotEvidence]:
        return slot_evidence(window(reversed(events[:end])))

    def earned(tick: Tick, slot: str) -> tuple[float, int]:
        return sum(returned(a, lost) for a in tick.attempts if a.slot == slot), tick.budgets[slot]

    past = [
        Past(
            Snapshot(slots=evidence(at)),
            evidence(at + 1),
            {slot: earned(tick, slot) for slot in tick.targets},
        )
        for at, tick in ends
    ]
    return Archive(past, loop)


def evolve_policy(archive: Archive, effort: Effort, propose: Propose | None = None) -> PolicyRound:
    """Searches from the archive's rule on the earlier windows, and validates against it on the latest."""
    incumbent, windows = archive.loop.policy, archive.windows
    kept = partial(PolicyRound, verdict=Verdict.REJECT, incumbent=incumbent, windows=len(windows))
    if len(windows) < 2:
        return kept(
            reason=f"the archive is cold: it has fewer than two windows, which take {2 * SHORTEST} ticks "
            f"with attempts, and it has {len(archive.ticks)}"
        )
    train = [problem for ticks in windows[:-1] for problem in archive.problems(ticks)]
    bench = Bench("archive", train, archive.problems(windows[-1]), replayed=True)
    spec = _spec(archive)
    seed = derive_seed(archive.loop.seed, SLOT, len(archive.ticks))
    try:
        found = Climb(SLOT, bench, spec.start, Trials(spec), effort, seed, propose).found()
    except Exception as error:
        return kept(reason=redact(f"the proposer failed: {type(error).__name__}: {error}")[:300])
    return kept(
        verdict=Verdict.ADOPT if found.verdict is Verdict.ADOPT else Verdict.REJECT,
        reason=found.reason,
        candidate=found.candidate and ReallocationPolicy.model_validate(found.candidate),
        gain=found.gain,
    )


def _spec(archive: Archive) -> Spec:
    """A floor above every return that was seen acts like any other such floor."""
    policy = archive.loop.policy
    highest = max(row.return_per_cost for tick in archive.ticks for row in tick.after.values())
    return Spec(
        {
            "floor": (policy.floor, 0, max(policy.floor, 1.1 * highest, 1)),
            "grow": (policy.grow, 0, max(policy.grow, 2)),
            "shrink": (policy.shrink, 0, 1),
            "min_samples": (policy.min_samples, 1, max(policy.min_samples, 6)),
        },
        whole=["min_samples"],
    )
