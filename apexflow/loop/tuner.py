"""What a tick asks of the slots of numbers. `apexflow.tuning` answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from pydantic import Field

from apexflow.core.records import Attempt, Numbers, Plan, Status, StatusChange, Tuned
from apexflow.core.values import Value
from apexflow.loop.verdict import Search


class Settled(Value):
    attempts: tuple[Attempt, ...]
    tuned: dict[str, Tuned] = Field(default_factory=dict)
    statuses: tuple[StatusChange, ...] = ()
    cost: int = 0


class Tuner(Protocol):
    @property
    def slots(self) -> Collection[str]: ...

    @property
    def setting(self) -> str: ...

    def in_use(self, tuned: Mapping[str, Tuned], admitted: Collection[Status]) -> dict[str, Numbers]: ...

    def domains(self, slot: str, numbers: Mapping[str, Numbers]) -> list[str]:
        """Those on which the slot can be evolved now."""

    def search(self, plan: Plan, slot: str, domain: str) -> Search[Any]: ...

    def settle(self, plan: Plan, attempts: Sequence[Attempt], calls: int) -> Settled:
        """Stacks and examines the values that were adopted, with the calls that the tick has left."""
