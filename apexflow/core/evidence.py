"""What a proposer is given. Nothing here comes from a validation or exam task."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from apexflow.core.contract import Contract
from apexflow.core.examples import Entries, Entry
from apexflow.core.model import Model
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.task import Task
from apexflow.core.tools import Tool
from apexflow.core.trace import Trace
from apexflow.core.values import clip, normalise
from apexflow.core.weights import Weights


@dataclass(frozen=True)
class ProposeRequest:
    """What the caller's `propose` is asked."""

    slot: str
    domain: str
    value: Any
    """The texts, for `rules` and `principles`; the prompt, for `edits`; a dict, for a slot of numbers."""
    seed: int
    traces: Sequence[Trace] = ()
    """The working profile's runs on training tasks."""
    rejected: Sequence[str] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For a slot of numbers: the low and the high of each."""
    tried: Sequence[tuple[Mapping[str, float], float]] = ()
    """For a slot of numbers: this search's values so far, each with its mean score in training."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """For `edits`: each text that may be edited, by its name."""


Propose = Callable[[ProposeRequest], Sequence[Any] | Mapping[str, float] | None]


class Method(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    """The APEX paper's selection and questions, to the letter."""


class TraceSource(Protocol):
    """The stored traces that may be learned from."""

    def failures(self, limit: int, seed: int) -> list[Trace]: ...
    def successes(self, limit: int, seed: int) -> list[Trace]: ...
    def answered(self, limit: int, seed: int) -> list[Trace]: ...
    def answers_to(self, input_hashes: Sequence[str]) -> list[Trace]: ...
    def good_runs(self, failed: Sequence[Trace]) -> list[Trace]: ...
    def paper_failures(self) -> list[Trace]: ...
    def paper_successes(self) -> list[Trace]: ...


@dataclass(frozen=True)
class Evidence:
    """A cycle has no tasks, so it leaves out `domain` and all that comes of tasks."""

    slot: str
    parent: Profile
    pool: TraceSource
    writer: Model | None
    token_cap: int
    seed: int
    method: Method = Method.DEFAULT
    embedder: str = ""
    domain: str = ""
    other_domains: Collection[str] = ()
    train: Sequence[Task] = ()
    contracts: Mapping[str, Contract] = field(default_factory=dict)
    runs: Sequence[Trace] = ()
    """The parent's, on training tasks."""
    staged: Profile | None = None
    shared: Entries = ()
    """Entries from elsewhere. Where there are any, they are the only candidates."""
    rejected: Sequence[str] = ()
    barred: Collection[str] = ()
    """The ids of entries that were rolled back, or found to do harm."""
    history: Sequence[str] = ()
    """A line for each earlier attempt: what it changed, and what came of it."""
    turn: int = 0
    """Differs from one attempt at this slot and domain to the next, for candidates that take turns."""
    before: Mapping[str, float] = field(default_factory=dict)
    """For a second try, whose parent is the first: each task's score before that, by its id."""
    format_version: int = 1
    propose: Propose | None = None
    models: Sequence[str] = ()
    train_weights: "Callable[[Evidence], Weights | None] | None" = None
    dropped: list[str] = field(default_factory=list)
    """Filled as candidates are made: what the writer gave that could not be used, and why."""
    diagnoses: list[str] = field(default_factory=list)
    """Filled likewise: what the writer made of the runs, without a customer's details."""
    causes: dict[str, str] = field(default_factory=dict)
    """Filled likewise: why the writer says that a run failed, by the id of its trace."""
    studied: dict[str, Trace] = field(default_factory=dict)
    """The runs behind each question so far, by id. No later answer may copy from them either."""
    shown: set[Trace] = field(default_factory=set)
    """Those of them that had room in a question."""
    corrected: set[str] = field(default_factory=set)
    """Filled likewise: the lines of the owner's texts that were given another answer, as they then read."""

    @property
    def tools(self) -> list[Tool]:
        """The owner's, and those that training tasks bring."""
        return [*self.parent.own.tools, *(tool for task in self.train for tool in task.tools)]

    def why_not_again(self, entry: Entry) -> str:
        """Empty for an entry that may be tried."""
        if entry.id in self.barred:
            return "it was found harmful or rolled back before, so it must not come back in any words"
        is_tried = normalise(entry.shown) in map(normalise, self.rejected)
        return "those very words were tried before" * is_tried

    def drop(self, text: str, why: str) -> None:
        self.dropped.append(f'Dropped "{clip(redact(text), 100)}": {why}.')
