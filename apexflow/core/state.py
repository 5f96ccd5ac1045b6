"""The events of one commit, and the state that they lead to. Each commit stores both."""

from typing import Annotated, Any

from pydantic import Field

from apexflow.core.policy import Recursion
from apexflow.core.proof import Proof
from apexflow.core.records import (
    Adoption,
    Adoptions,
    Attempt,
    Cause,
    Look,
    Move,
    Origin,
    Plan,
    Record,
    Release,
    Status,
    StatusChange,
    Tick,
    TickRange,
    Trial,
    Tuned,
    Verdict,
)


class Events(Record):
    plan: Plan | None = None
    look: Look | None = None
    proof: Proof | None = None
    tick: Tick | None = None
    release: Release | None = None
    move: Move | None = None
    statuses: Annotated[tuple[StatusChange, ...], Field(alias="stamps")] = ()
    adoptions: Annotated[tuple[Adoption, ...] | None, Field(alias="held")] = None
    """Replaces those that are not live yet."""
    barred: tuple[str, ...] = ()
    tuned: dict[str, Tuned] = Field(default_factory=dict)
    """Replaces what these slots of numbers hold."""
    recursion: Recursion | None = None
    stopped: str | None = None
    """Why a run ends here, before its last tick."""

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        return self.tick.attempts if self.tick else ()


class State(Record):
    ticks: int = 0
    attempts: int = 0
    adopted: int = 0
    releases: int = 0
    moves: int = 0
    live: Move | None = None
    baseline: Release | None = None
    adoptions: Adoptions = ()
    barred: tuple[str, ...] = ()
    """Marks and profiles of releases that were rolled back."""
    staged: str | None = None
    staged_tried: tuple[str, ...] = ()
    plan: Plan | None = None
    """The tick that has begun and not finished."""
    span: TickRange | None = None
    """The run that has begun and not finished."""
    looks: tuple[Look, ...] = ()
    """Those since the last proved gain."""
    last_look: Look | None = None
    proofs: tuple[float, ...] = ()
    """The levels of the trials in production since the last pass, there or in the exam."""
    last_proof: Proof | None = None
    retired: str | None = None
    budgets: dict[str, float] = Field(default_factory=dict)
    tuned: dict[str, Tuned] = Field(default_factory=dict)
    recursion: Recursion | None = None
    """The last recursive run, until a tick of another run begins."""

    @property
    def spent(self) -> float:
        """Of the error budget, which looks and trials share."""
        return sum(look.level for look in self.looks) + sum(self.proofs)

    @property
    def first_tick(self) -> int:
        """Of those since the owner last changed the agent or its texts."""
        return (self.baseline and self.baseline.tick) or 0

    @property
    def open_proof(self) -> Proof | None:
        proof = self.last_proof
        return proof if proof and proof.status is None and proof.moves == self.moves else None

    @property
    def serving(self) -> Move | None:
        """The live pointer as production follows it, with any release that is being proved there."""
        if not (self.live and (proof := self.open_proof)):
            return self.live
        rest = Trial(share=proof.share, release=self.live.release, profile=self.live.profile)
        return Move(
            release=proof.release, profile=proof.profile, cause=Cause.APPROVED, time=proof.began, trial=rest
        )

    def after(self, events: Events) -> "State":
        new: dict[str, Any] = {
            "barred": (*self.barred, *events.barred),
            "tuned": self.tuned | events.tuned,
            "recursion": events.recursion or self.recursion,
            "adoptions": self.adoptions if events.adoptions is None else events.adoptions,
        }
        if plan := events.plan:
            new |= {"plan": plan, "span": plan.span, "retired": plan.retired}
            new |= {} if plan.span.outer else {"recursion": None}
        if events.stopped:
            new |= {"plan": None, "span": None}
        if look := events.look:
            earlier = tuple(each for each in self.looks if each.seed != look.seed)
            new |= {"looks": (*earlier, look), "last_look": look}
        if proof := events.proof:
            new |= {
                "proofs": self.proofs if proof.status else (*self.proofs, proof.level),
                "last_proof": proof,
            }
        has_passed = any(each and each.status is Status.PASSED for each in (look, proof))
        # A pass within a margin is easier than a gain, and gives none of the error budget back.
        if has_passed and not (look and look.saving):
            new |= {"looks": (), "proofs": ()}
        if tick := events.tick:
            new |= self._after_tick(tick)
        if release := events.release:
            new["releases"] = release.number + 1
            if release.origin is Origin.BASELINE:
                new["baseline"] = release
            if release.is_staged and not release.is_staged_by_tick:
                new |= {"staged": release.profile, "staged_tried": ()}
        if events.move:
            new |= {"live": events.move, "moves": self.moves + 1}
        return self.model_copy(update=new)

    def _after_tick(self, tick: Tick) -> dict[str, Any]:
        goes_on = self.span and tick.number < self.span.last and not tick.last
        plan = self.plan if self.plan and self.plan.staged == self.staged else None
        took_staged = [slot for slot in tick.targets if plan and slot not in plan.shared]
        return {
            "ticks": tick.number,
            "attempts": self.attempts + len(tick.attempts),
            "adopted": self.adopted + sum(attempt.verdict is Verdict.ADOPT for attempt in tick.attempts),
            "plan": None,
            "span": self.span if goes_on else None,
            "budgets": tick.budget_after,
            "staged_tried": tuple(sorted({*self.staged_tried, *took_staged})),
        }
