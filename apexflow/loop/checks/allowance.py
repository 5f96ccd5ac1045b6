"""What is left of the exam's error budget, worked out from the looks that the journal holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from apexflow.core.progress import say
from apexflow.core.records import Look
from apexflow.core.settings import Settings
from apexflow.core.state import State
from apexflow.core.stats.exam import USEFUL_POINTS, is_exhausted, look_level
from apexflow.core.stats.power import STEADY_VARIANCE, detectable, tasks_to_detect
from apexflow.core.values import Value, count, digest
from apexflow.evaluation.domain import Domain, Split, retire, units_named
from apexflow.evaluation.loading import current_splits
from apexflow.evaluation.outdated import corrected_examples
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


class Units(Value):
    """A set of exam tasks, by their hashes."""

    hashes: tuple[str, ...]


@dataclass(frozen=True)
class Allowance:
    units: Units
    size: int
    """The exam's independent units."""
    k: int
    """The number that the next look would have."""
    spent: float
    """By all the looks since the last pass, at this exam or an earlier one, and by trials in production."""
    used: frozenset[str]
    """The tasks of the units that a look has had."""
    fresh: int
    """The other units."""
    fresh_everywhere: bool
    """Whether every domain has some."""

    @property
    def tasks(self) -> int:
        return len(self.units.hashes)

    @property
    def level(self) -> float:
        return look_level(self.k, self.spent)

    @property
    def detectable(self) -> float:
        return detectable(self.size, self.level)

    @property
    def is_small(self) -> bool:
        """Whether even a first look would often miss a large gain."""
        return self.size > 0 and detectable(self.size, look_level(1), 1, STEADY_VARIANCE) > USEFUL_POINTS

    @property
    def exhausted(self) -> bool:
        return self.size > 0 and self.k > 1 and is_exhausted(self.size, self.level)

    @property
    def new_tasks_needed(self) -> int:
        """For a fresh exam that is as good as this one was, or that detects a useful gain."""
        points = max(detectable(self.size - self.fresh, look_level(1)), USEFUL_POINTS)
        return tasks_to_detect(points, look_level(1, self.spent))

    @property
    def can_be_renewed(self) -> bool:
        """Whether the unused tasks alone, from a first look, make the better exam, or replace a spent one."""
        better = detectable(self.fresh, look_level(1, self.spent)) < self.detectable
        worn = self.k > 1 and is_exhausted(self.size - self.fresh, self.level)
        return self.fresh_everywhere and (better or (worn and self.fresh >= self.new_tasks_needed))

    @property
    def advice(self) -> str:
        """For an exam that is exhausted."""
        needed = self.new_tasks_needed - self.fresh
        remedy = (
            f"It needs {needed} new exam tasks, which is about {2 * needed} if apexflow splits your file."
        )
        if not self.fresh_everywhere and needed <= 0:
            remedy = "It needs new exam tasks in every domain."
        if self.tasks > self.size:
            remedy += " Near-copies, or the steps of one conversation, count as one task."
        return (
            f"The exam has been taken {count(self.k - 1, 'time')} without a pass, and gets stricter each "
            f"time. It could now prove only a gain of {self.detectable:.0f} points or more, so the search "
            f"stops. {remedy} Add them to your file. If it was drawn from your logs, delete it, and draw "
            "again with a higher `--limit`."
        )


def retired_units(store: Store, key: str | None) -> frozenset[str]:
    return frozenset(store.get(Units, key).hashes if key else ())


@dataclass(frozen=True)
class Exam:
    """The exam's tasks, and the looks that have been taken at them."""

    store: Store
    domains: Sequence[Domain]
    agent: str = ""
    production_follows: bool = False
    """Whether what this exam cannot prove is tried in production, so that the search goes on without it."""
    sampling: Sequence[object] = ()
    served: object = None
    """The address and options of the built-in agent's model."""

    @property
    def scoring(self) -> str:
        """A hash of the scorers, the exam's answers and the agent's sampling."""
        return self._scorings[0]

    @cached_property
    def _scorings(self) -> tuple[str, str]:
        """The second is as earlier versions hashed it, without `served`."""
        exams = [[domain.scorer.name, sorted(map(digest, domain.exam))] for domain in self.domains]
        plain = digest(exams, *self.sampling)
        return plain if self.served is None else digest(plain, self.served), plain

    def allowance(self, state: State, retired_key: str | None) -> Allowance:
        """A look counts if it shared even one task with this exam, so editing the file buys no new budget."""
        retired = retired_units(self.store, retired_key)
        exam = [task for domain in self.domains for task in retire(domain, retired).exam]
        keys = {look.exam for look in state.looks}
        shared = {key: units_named(exam, set(self.store.get(Units, key).hashes)) for key in keys}
        units = {task.unit for task in exam}
        used = set[str]().union(*shared.values())
        return Allowance(
            units=Units(hashes=tuple(sorted({task.identity for task in exam}))),
            size=len(units),
            k=1 + sum(bool(shared[look.exam]) for look in state.looks),
            spent=state.spent,
            used=frozenset(task.identity for task in exam if task.unit in used),
            fresh=len(units - used),
            fresh_everywhere={t.domain for t in exam if t.unit not in used} == {d.name for d in self.domains},
        )

    def renewed(self, state: State) -> str | None:
        """The retired tasks. Once enough unused ones have come, the used join them."""
        left = self.allowance(state, state.retired)
        if not left.can_be_renewed or self.open_look(state, left):
            return state.retired
        used = left.size - left.fresh
        say(f"The exam starts afresh on its new tasks, and its {used} used ones join validation.")
        return self.store.keep(
            Units(hashes=tuple(sorted(retired_units(self.store, state.retired) | left.used)))
        )

    def open_look(self, state: State, left: Allowance) -> Look | None:
        """A look that has begun and can go on. One whose pair or own tasks have changed stays spent."""
        look = state.last_look
        if look is None or look.status is not None or state.live is None:
            return None
        if not {each.attempt for each in state.adoptions}.issuperset(look.attempts):
            return None  # Some were dropped, as by a tick of an earlier version that had given this look up.
        if self.store.holds_forgotten(look.candidate) or self.holds_corrected(look.candidate):
            return None
        return look if look.live == state.live.profile and self.still_holds(look, state.moves, left) else None

    def holds_corrected(self, key: str) -> bool:
        with suppress(AlteredError):  # It is reported where the profile is needed.
            return bool(corrected_examples(self.store.profile(key), self.domains))
        return False

    def still_holds(self, look: Look, moves: int, left: Allowance) -> bool:
        """Tasks that have come since wait for the next look. Otherwise an owner who adds a few each day
        would lose every look that takes two ticks."""
        if (look.moves, look.agent) != (moves, self.agent) or (new := self.added_since(look, left)) is None:
            return False
        then = [replace(d, exam=[task for task in d.exam if task.identity not in new]) for d in self.domains]
        return (replace(self, domains=then) if new else self).scores_as_in(look)

    def added_since(self, look: Look, left: Allowance) -> set[str] | None:
        """None if any of the look's own tasks is gone."""
        own, now = set(self.store.get(Units, look.exam).hashes), set(left.units.hashes)
        return now - own if own <= now else None

    def scores_as_in(self, look: Look) -> bool:
        return look.scoring.partition(" ")[0] in self._scorings


def why_search_stops(store: Store, settings: Settings) -> str | None:
    """For use outside a run. Nothing is scored, so the owner's scorers are not loaded."""
    if not (state := store.state()).looks or settings.production.prove:
        return None
    exams = {name: each.tasks[Split.EXAM] for name, each in current_splits(store, settings).items()}
    exam = Exam(store, [Domain(name, SCORERS["score"], (), (), tasks) for name, tasks in exams.items()])
    left = exam.allowance(state, state.retired)
    look = state.last_look
    is_open = (
        look
        and (look.status, look.moves, look.agent) == (None, state.moves, settings.agent_name)
        and exam.added_since(look, left) is not None
    )
    return left.advice if left.exhausted and not (left.can_be_renewed or is_open) else None
