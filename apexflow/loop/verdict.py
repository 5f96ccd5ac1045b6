"""The one path from proposal to verdict, for agent slots and slots of numbers alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from apexflow.core.profile import Profile, added_marks, describe
from apexflow.core.records import Attempt, Verdict
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import too_many_missing
from apexflow.core.stats.screen import HARM_FROM, Tally
from apexflow.core.values import count

Candidate = TypeVar("Candidate")


class NoCandidate(Exception):
    def __init__(self, verdict: Verdict, reason: str, *, nothing_failed: bool = False) -> None:
        self.fields = {"verdict": verdict, "reason": reason, "nothing_failed": nothing_failed}


class Search(ABC, Generic[Candidate]):
    """How one kind of slot finds and measures a candidate."""

    harm_from = HARM_FROM

    @abstractmethod
    def best(self) -> Candidate:
        """In training. Raises NoCandidate if there is none to validate."""

    @abstractmethod
    def compare(self, candidate: Candidate) -> Tally:
        """With its parent, on validation."""

    def elsewhere(self, candidate: Candidate) -> Iterable[tuple[str, Tally]]:
        """The same in each other domain, by name. It is read only for a candidate that wins in its own."""
        return ()

    @abstractmethod
    def why_missing(self) -> str: ...

    @abstractmethod
    def describe(self, candidate: Candidate, tally: Tally) -> dict[str, Any]:
        """The fields of the attempt that tell of its candidate."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """The fields that it has with or without a candidate, such as its cost."""


def attempt(search: Search[Any], tick: int, slot: str, domain: str) -> Attempt:
    found: dict[str, Any]
    try:
        found = screen_candidate(search, search.best())
    except NoCandidate as none:
        found = none.fields
    return Attempt(tick=tick, slot=slot, domain=domain, **search.facts(), **found)


def screen_candidate(search: Search[Candidate], candidate: Candidate) -> dict[str, Any]:
    tally = search.compare(candidate)
    verdict, reason = tally.verdict(), explain(tally, search.why_missing())
    if verdict is Verdict.ADOPT:
        verdict, reason = harm(search.elsewhere(candidate), search.harm_from) or (verdict, reason)
    return {"verdict": verdict, "reason": reason, **search.describe(candidate, tally)}


def changes_of(before: Profile, after: Profile) -> dict[str, tuple[str, ...]]:
    """The fields of an attempt that say what its candidate changes."""
    return {
        "changes": tuple(map(redact, describe(before, after))),
        "marks": tuple(added_marks(before, after)),
    }


def harm(tallies: Iterable[tuple[str, Tally]], bar: float = HARM_FROM) -> tuple[Verdict, str] | None:
    for name, tally in tallies:
        if tally.best <= -bar:
            lost = -100 * sum(each.best for each in tally.pairs) / len(tally.pairs)
            return Verdict.REJECT, f"it harms {name}, by {lost:.0f} points"
        if not tally.pairs or too_many_missing(tally.pairs):
            return Verdict.INCONCLUSIVE, f"it could not be checked on {name}"
    return None


def explain(tally: Tally, why_missing: str) -> str:
    if not tally.pairs:
        return "no calls were left to validate it"
    if too_many_missing(tally.pairs):
        return f"it cannot be judged yet, because {why_missing}"
    if tally.verdict() is Verdict.ADOPT:
        return "cheaper, and close enough on validation" if tally.price < 0 else "better on validation"
    if Tally.of((each for each in tally.pairs if not each.missing), tally.price).verdict() is Verdict.ADOPT:
        gaps = count(len({each.unit or at for at, each in enumerate(tally.pairs) if each.missing}), "task")
        return f"it would be adopted, but {gaps} of validation gave no result, which counts against it"
    if not tally.differing:
        return "it changed no score on validation"
    if tally.verdict() is Verdict.INCONCLUSIVE:
        return "too small a lead on validation to tell from chance"
    return "not worth its extra cost" if tally.price > 0 else "no better on validation"
