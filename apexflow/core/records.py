"""What the journal holds. These are stored: a field may be added, with a default, but never changed."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from apexflow.core.examples import Entries
from apexflow.core.spend import Spend
from apexflow.core.values import Value, added_later, digest

Numbers = dict[str, float]


class Record(Value):
    """An alias is the key under which a field was first stored, and is written to JSON."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Gain(Value):
    """A paired difference in points, with its 95% interval and the two mean scores."""

    points: float
    low: float
    high: float
    tasks: int
    before: float
    after: float

    def __str__(self) -> str:
        return f"{self.points:+.0f} points ({self.low:+.0f} to {self.high:+.0f}) on {self.tasks} tasks"

    def in_words(self, estimate: bool = False) -> str:
        """For a slot of numbers, whose gains are often under a point."""
        points = f"{self.points:+.2f} points ({self.low:+.2f} to {self.high:+.2f})"
        return (
            f"an estimated {points} on {self.tasks} replays"
            if estimate
            else f"{points} on {self.tasks} trials"
        )


class Verdict(StrEnum):
    ADOPT = "adopt"
    REJECT = "reject"
    INCONCLUSIVE = "inconclusive"


class Status(StrEnum):
    UNEXAMINED = "unexamined"
    PASSED = "passed"
    FLAGGED = "flagged"
    DEMOTED = "demoted"


StoredStatus = Annotated[Status, Field(alias="stamp")]


class HasStatus(Record):
    status: StoredStatus = Status.UNEXAMINED

    @property
    def stamp(self) -> Status:
        """The name by which callers know it."""
        return self.status


class Provenance(Value):
    """Hashes taken when a candidate was measured, for the chain check."""

    evaluations: dict[str, str] = Field(default_factory=dict)
    traces: str | None = None


class Attempt(Value):
    tick: int
    slot: str
    domain: str
    verdict: Verdict
    reason: str
    cost: int = 0
    """The calls that count against its budget. Runs that it shares with other attempts count for each."""
    spent: Spend | None = added_later(default=None)
    """Its part of the tick's `spent`."""
    gain: Gain | None = None
    parent: str | None = None
    candidate: str | None = None
    changes: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    """Ids of what the candidate added, by which it is known if it is proposed again."""
    tried: tuple[str, ...] = ()
    """The text of every entry that was raced."""
    provenance: Provenance = Field(default_factory=Provenance)
    nothing_failed: bool = False
    search: str | None = None
    """The recorded race, which search slots replay."""
    numbers: Numbers | None = None
    """The candidate, for a slot of numbers."""
    estimate: bool = False
    """Whether the gain comes from replays of the record."""
    stamp: Status | None = Field(None, exclude=True)
    """Its latest status when it was read. It is not stored here, since later ticks change it."""

    @property
    def calls(self) -> int:
        """Its part of the tick's `cost`."""
        return self.spent.calls if self.spent else self.cost

    @property
    def key(self) -> str:
        return f"{self.slot}/{self.domain}"

    @property
    def id(self) -> str:
        return f"{self.tick}/{self.key}"


class StatusChange(HasStatus):
    attempt: str
    slot: str
    status: StoredStatus
    reason: str
    marks: tuple[str, ...] = ()


class Adoption(HasStatus):
    """An adopted change that is not live. The working profile is the live one with these applied."""

    attempt: str
    slot: str
    parent: str
    candidate: str
    marks: tuple[str, ...] = ()
    provenance: Provenance = Field(default_factory=Provenance)

    def given(self, status: Status, reason: str) -> StatusChange:
        return StatusChange(
            attempt=self.attempt, slot=self.slot, status=status, reason=reason, marks=self.marks
        )


Adoptions = Annotated[tuple[Adoption, ...], Field(alias="held")]


class Tuning(HasStatus):
    """An adopted value of a slot of numbers. It is no part of any profile or release."""

    attempt: str
    tick: int
    slot: str
    numbers: Numbers


class Tuned(Value):
    values: tuple[Tuning, ...] = ()
    """The last that passed, and those adopted since that were not demoted. Oldest first."""
    looks: int = 0
    """At the slot's exam, since its last pass."""


NO_LOOK = "no look"
"""Begins the exam's reason when none of its tasks was run. Its gain is then from validation."""


class Saving(Value):
    """Why a profile has only to be proved no worse than `margin`, in points."""

    margin: float
    share: float
    """What it takes for a request, as a share of what the live release takes."""
    of: str
    """Money or tokens."""
    rivals: tuple[int, ...] = ()
    """The live release, and then each earlier one that may be better."""

    def __str__(self) -> str:
        return f"takes {self.share:.0%} of the {self.of}"


class Check(Value):
    name: str
    status: str
    """One of `Status`'s words, or whatever a caller supplied."""
    reason: str
    cost: int = 0
    gain: Gain | None = None
    saving: Saving | None = added_later(default=None)


Checks = Annotated[tuple[Check, ...], Field(alias="rings")]


class Look(Record):
    """A use of the exam. It is committed before any task is run, and again with what was seen."""

    tick: int
    k: int
    level: float
    seed: int
    moves: int
    live: str
    candidate: str
    attempts: Annotated[tuple[str, ...], Field(alias="held")]
    agent: str
    exam: str
    scoring: str = ""
    """A hash of the scorers, the exam's answers and the agent's sampling."""
    hint: tuple[float, ...]
    """Differences on validation, which size the first stakes."""
    seen: str | None = None
    status: Status | None = None
    """None while the look is open."""
    saving: Saving | None = added_later(default=None)


class Origin(StrEnum):
    BASELINE = "baseline"
    CYCLE = "cycle"  # Staged with no proof: by a cycle, or by the tick that the release names.
    TICK = "tick"


class Release(Record):
    number: int
    profile: str
    origin: Origin
    agent: str
    model: str | None = added_later(default=None)
    """The first of `models` when it was made. Its profile may have chosen another."""
    base: int | None = None
    """The release that was live when this one was made."""
    tick: int | None = None
    adoptions: Adoptions = ()
    checks: Checks = ()
    cycle: str | None = None
    """A hash of all that the cycle read."""
    notes: tuple[str, ...] = ()

    @property
    def is_staged_by_tick(self) -> bool:
        """It holds what ticks adopted and their tasks could not prove."""
        return self.origin is Origin.CYCLE and self.tick is not None

    @property
    def gain(self) -> Gain | None:
        return next((check.gain for check in self._passed_exam), None)

    @property
    def saving(self) -> Saving | None:
        """Set if the exam proved it cheaper and within the margin, and not better."""
        return next((check.saving for check in self._passed_exam), None)

    @property
    def margin(self) -> float:
        return saving.margin if (saving := self.saving) else 0

    @property
    def _passed_exam(self) -> list[Check]:
        return [check for check in self.checks if (check.name, check.status) == ("exam", Status.PASSED)]


class Cause(StrEnum):
    BASELINE = "baseline"
    PASSED = "passed"
    APPROVED = "approved"
    PROMOTED = "promoted"
    ROLLBACK = "rollback"


class Trial(Value):
    """The live release takes only `share` of the traffic, and the release named here the rest."""

    share: float
    release: int
    profile: str


class Move(Value):
    """A move of the live pointer."""

    release: int
    profile: str
    cause: Cause
    time: datetime
    reason: str = ""
    trial: Trial | None = None
    rolled_back: tuple[int, ...] = ()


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
