"""What a proposer is given. Nothing here comes from a validation or exam task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apexflow.core.contract import Contract
from apexflow.core.model import Model
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.store.selection import TracePool


@dataclass(frozen=True)
class ProposeRequest:
    """What the caller's `propose` is asked."""

    slot: str
    domain: str
    value: Any
    """The texts held, for `harness` and `principles`; a dict, for a slot of numbers."""
    seed: int
    traces: Sequence[Trace] = ()
    """The working profile's runs on training tasks."""
    rejected: Sequence[str] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For a slot of numbers: the low and the high of each."""
    tried: Sequence[tuple[Mapping[str, float], float]] = ()
    """For a slot of numbers: this search's values so far, each with its mean score in training."""


Propose = Callable[[ProposeRequest], Sequence[Any] | Mapping[str, float] | None]


@dataclass(frozen=True)
class Evidence:
    slot: str
    domain: str
    parent: Profile
    train: Sequence[Task]
    contracts: Mapping[str, Contract]
    runs: Sequence[Trace]
    pool: TracePool
    staged: Profile | None
    rejected: Sequence[str]
    token_cap: int
    format_version: int
    seed: int
    writer: Model | None
    propose: Propose | None
    dropped: list[str] = field(default_factory=list)
    """Filled as candidates are made: what the writer gave that could not be used, and why."""
