"""What is left of the exam's error budget, worked out from the looks that the journal holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from apexflow.core.state import State
from apexflow.core.stats.betting import detectable, tasks_to_detect
from apexflow.core.stats.exam import USEFUL_POINTS, is_exhausted, look_level
from apexflow.core.values import Value
from apexflow.evaluation.domain import Domain
from apexflow.store.store import Store


class Units(Value):
    """A set of exam tasks, by their hashes."""

    hashes: tuple[str, ...]


@dataclass(frozen=True)
class Allowance:
    units: Units
    k: int
    """The number that the next look would have."""
    used: frozenset[str]
    fresh_everywhere: bool
    """Whether every domain has exam tasks that no look has used."""

    @property
    def size(self) -> int:
        return len(self.units.hashes)

    @property
    def level(self) -> float:
        return look_level(self.k)

    @property
    def detectable(self) -> float:
        return detectable(self.size, self.level)

    @property
    def exhausted(self) -> bool:
        return self.size > 0 and is_exhausted(self.size, self.k)

    @property
    def new_tasks_needed(self) -> int:
        """For a fresh exam that is as good as this one was, or that detects a useful gain."""
        return min(len(self.used), tasks_to_detect(USEFUL_POINTS, look_level(1)))

    @property
    def can_be_renewed(self) -> bool:
        """Whether the unused tasks alone, with a whole budget, make the better exam."""
        fresh = self.size - len(self.used)
        sharper = detectable(fresh, look_level(1)) < self.detectable
        return self.fresh_everywhere and (sharper or (self.exhausted and fresh >= self.new_tasks_needed))


def retired_units(store: Store, key: str | None) -> frozenset[str]:
    return frozenset(store.get(Units, key).hashes if key else ())


def allowance(store: Store, state: State, domains: Sequence[Domain], retired: Collection[str]) -> Allowance:
    """A look counts if it shared even one task with this exam, so editing the file buys no new budget."""
    exam = [task for domain in domains for task in domain.exam if task.unit not in retired]
    units = {task.unit for task in exam}
    sets = {
        key: units.intersection(store.get(Units, key).hashes) for key in {look.exam for look in state.looks}
    }
    used = frozenset[str]().union(*sets.values())
    return Allowance(
        units=Units(hashes=tuple(sorted(units))),
        k=1 + sum(bool(sets[look.exam]) for look in state.looks),
        used=used,
        fresh_everywhere={task.domain for task in exam if task.unit not in used} == {d.name for d in domains},
    )
