"""What the checks judge and say, and how the gate turns that into a status. The gate runs nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from apexflow.core.profile import Profile
from apexflow.core.records import (
    Adoption,
    Adoptions,
    Check,
    Checks,
    Gain,
    Look,
    Plan,
    Record,
    Saving,
    Status,
    StatusChange,
)
from apexflow.core.redaction import redact
from apexflow.core.stats.gate import Admission, Decision, compose
from apexflow.core.task import Task
from apexflow.core.values import Value, input_hash
from apexflow.evaluation.domain import Domain, Unit, units
from apexflow.evaluation.evaluator import Evaluator
from apexflow.store.store import Store


class Comparison(Record):
    """The working profile against the live one, after a tick's winners were applied."""

    live: str
    working: str
    adoptions: Adoptions
    left: int
    """The tick's calls that are not spent yet."""
    not_ready: str | None = None
    """Why it does not take the exam."""
    for_production: bool = False
    """Whether it may be given traffic without the exam."""
    gain: Gain | None = None
    """On fresh validation runs."""
    harm: bool = False
    hint: tuple[float, ...] = ()
    repeats: int = 1
    """How often the exam is to run each task."""
    saving: Saving | None = None

    @property
    def margin(self) -> float:
        """The points that it may lose."""
        return self.saving.margin if self.saving else 0

    @property
    def may_reach_production(self) -> bool:
        """If it may not, the checks that cost calls are skipped."""
        return self.not_ready is None or self.for_production


@dataclass(frozen=True)
class CheckInput:
    store: Store
    comparison: Comparison
    domains: Sequence[Domain]
    evaluator: Evaluator
    sample: int
    seed: int

    @property
    def profiles(self) -> tuple[Profile, Profile]:
        return self.store.profile(self.comparison.live), self.store.profile(self.comparison.working)

    def unquoted(self, domains: Iterable[Domain]) -> list[Unit]:
        """Training tasks that neither profile shows as a fixed example. A pool never shows a task its own."""
        quoted = {
            each.source.input_hash for profile in self.profiles for each in profile.setup.examples.fixed
        }
        tasks = ([task for task in domain.train if input_hash(task.text) not in quoted] for domain in domains)
        return in_turns(tasks, self.seed)[: self.sample]


@dataclass(frozen=True)
class CheckResult:
    status: Status
    reason: str
    gain: Gain | None = None


def in_turns(domains: Iterable[Sequence[Task]], seed: int) -> list[Unit]:
    """A unit of each domain in turn, so that a small sample leaves none out."""
    return [unit for unit in chain(*zip_longest(*(units(tasks, seed) for tasks in domains))) if unit]


Statuses = Callable[[Any], Mapping[str, object]]
"""The caller's own checks. It is given the working `Profile`, or the `Tuning` of a slot of numbers."""


class Consulted(Record):
    checks: Checks = ()
    """Empty for a check that was not consulted. The caller may speak for several."""


class Examined(Value):
    check: Check
    look: Look | None = None


class Judgement(Value):
    comparison: Comparison
    checks: tuple[Check, ...] = ()
    look: Look | None = None
    gate: Decision | None = None
    """None when there was nothing to judge."""

    @property
    def left(self) -> int:
        return self.comparison.left - sum(check.cost for check in self.checks)

    @property
    def status(self) -> Status | None:
        passed = self.look is not None and self.look.status is Status.PASSED
        return status_after(self.gate, passed) if self.gate else None

    def status_of(self, adoption: Adoption) -> Status:
        """A value that has passed before is not lost at once for the fault of a newcomer beside it."""
        newcomers = any(each.status is not Status.PASSED for each in self.comparison.adoptions)
        if self.status is Status.DEMOTED and adoption.status is Status.PASSED and newcomers:
            return Status.FLAGGED
        return self.status or adoption.status

    def statuses(self, plan: Plan) -> tuple[StatusChange, ...]:
        reason = "; ".join(f"{c.name}: {c.reason}" for c in self.checks if c.status != Status.PASSED)
        judged = (each for each in self.comparison.adoptions if self.status or each not in plan.adoptions)
        return tuple(each.given(self.status_of(each), reason) for each in judged)


def gate(comparison: Comparison, consulted: Sequence[Consulted], exam: Examined) -> Judgement:
    vetoes = all_checks(consulted)
    if comparison.working == comparison.live and all(check.status == Status.PASSED for check in vetoes):
        return Judgement(comparison=comparison)
    verdict = admit([*vetoes, exam.check] if exam.look and exam.look.status else vetoes).verdict
    return Judgement(comparison=comparison, checks=(exam.check, *vetoes), look=exam.look, gate=verdict)


def all_checks(consulted: Iterable[Consulted]) -> list[Check]:
    return [check for each in consulted for check in each.checks]


def admit(checks: Iterable[Check]) -> Admission:
    return compose({check.name: check.status for check in checks})


def status_after(decision: Decision, passed_exam: bool) -> Status | None:
    """Only our own exam's pass is a pass. None leaves a value's status as it is."""
    passed = Status.PASSED if passed_exam else None
    return {Decision.PASS: passed, Decision.FLAG: Status.FLAGGED, Decision.DEMOTE: Status.DEMOTED}[decision]


def ask_caller(statuses: Statuses | None, value: object) -> tuple[Check, ...]:
    try:
        said = dict(statuses(value)) if statuses else {}
    except Exception as error:
        return (Check(name="caller", status=Status.FLAGGED, reason=crashed(error)),)
    return tuple(
        Check(name=f"caller's {name}", status=str(status), reason=f"the caller says {status}")
        for name, status in said.items()
        if status is not None
    )


def crashed(error: Exception) -> str:
    return redact(f"the check crashed: {type(error).__name__}: {error}")[:300]
