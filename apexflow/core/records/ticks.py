"""A tick's plan when it starts, and its decisions when it ends."""

from typing import Annotated

from pydantic import AfterValidator, Field

from apexflow.core.examples import Entries
from apexflow.core.records.attempts import Adoptions, Attempt, StatusChange
from apexflow.core.records.checks import Check, Checks
from apexflow.core.records.verdicts import Numbers, Record
from apexflow.core.spend import Spend
from apexflow.core.values import Value, added_later, digest


class TickRange(Value):
    """The ticks of one run."""

    first: int
    last: int
    again: bool = False
    """Whether the run examines what was adopted once more, and searches for nothing."""
    outer: int = 0
    """The outer round, in a recursive run."""

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1)


class Target(Value):
    slot: str
    why: str
    budget: int
    domains: tuple[str, ...]


class Plan(Record):
    """All that a tick fixes when it starts, so that one that was cut off goes on as it began."""

    tick: int
    span: TickRange
    setting: str
    """A hash of the prompt, the agent, the tasks and the settings."""
    news: str
    moves: int
    live: str
    start: str
    adoptions: Adoptions
    targets: tuple[Target, ...]
    total: int
    seed: int
    pinned: tuple[str, ...]
    staged: str | None = None
    retired: str | None = None
    barred: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()
    margin: float = added_later(default=0)
    numbers: dict[str, Numbers] = Field(default_factory=dict)
    shared: dict[str, Entries] = added_later(default={})
    """By target: the entries from elsewhere that have their turn."""
    notes: tuple[str, ...] = added_later(default=())
    """For the owner, such as what could not be shared."""

    @property
    def id(self) -> str:
        return digest(self)

    @property
    def jobs(self) -> list[tuple[str, str]]:
        """Each slot and domain to evolve, in rank order."""
        return [(target.slot, domain) for target in self.targets for domain in target.domains]

    def calls_for(self, slot: str) -> int:
        """On one domain."""
        return next(target.budget // len(target.domains) for target in self.targets if target.slot == slot)


class Tick(Record):
    """The decision trail of one tick."""

    number: int
    targets: list[str]
    why: dict[str, str]
    budgets: dict[str, int]
    attempts: tuple[Attempt, ...]
    checks: Checks
    gate: str | None
    """None when the working profile is the live one, so that there was nothing to judge."""
    unexamined: Annotated[list[str], AfterValidator(lambda keys: list(dict.fromkeys(keys)))]
    """Each slot and domain once, however many of its values wait."""
    cost: int
    """The calls that were made, and the trials of slots of numbers."""
    spent: Spend | None = added_later(default=None)
    """Filled in from the tick's bill when it is read, and never written to the journal."""
    budget_after: dict[str, float]
    actions: dict[str, str]
    working: str
    live: int
    release: int | None = None
    notes: tuple[str, ...] = ()
    last: bool = False
    """True when a further tick could gain nothing."""
    judged: tuple[StatusChange, ...] = ()
    """The statuses that values of numbers were given."""
    demoted: tuple[str, ...] = ()
    """The attempts, of this tick or earlier ones, that it demoted."""
    numbers: dict[str, Numbers] = Field(default_factory=dict)
    """What the slots of numbers hold after this tick."""

    @property
    def rings(self) -> tuple[Check, ...]:
        """The name by which callers know the checks."""
        return self.checks

    @property
    def verdicts(self) -> dict[str, str]:
        return {attempt.key: attempt.verdict.value for attempt in self.attempts}

    @property
    def gains(self) -> dict[str, float]:
        return {attempt.key: attempt.gain.points for attempt in self.attempts if attempt.gain}
