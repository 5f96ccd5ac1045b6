"""Each release as the report tells it."""

import difflib
from dataclasses import dataclass
from functools import cache

from apexflow.core.examples import Example
from apexflow.core.profile import Profile, describe
from apexflow.core.records import Origin
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import score_interval
from apexflow.releases.history import History, histories
from apexflow.report.html.sealed import WITHHELD, Sealed
from apexflow.report.html.shifts import Shifts, TrainingRuns
from apexflow.report.views import query_rows
from apexflow.slots.health import health_of
from apexflow.store.store import Store


@dataclass(frozen=True)
class Mean:
    value: float
    count: int

    @property
    def interval(self) -> tuple[float, float]:
        return score_interval(self.value, self.count)


@dataclass(frozen=True)
class Change:
    sign: str
    text: str
    why: str = ""


@dataclass(frozen=True)
class Story:
    history: History
    profile: Profile
    health: float
    score: Mean | None
    production: Mean | None
    changes: list[Change]
    prompt: list[Change]
    examples: list[Example]
    """Those that it added."""
    left_out: int
    """Entries and examples that were drawn from what is now a held-out task."""
    shifts: Shifts | None

    @property
    def number(self) -> int:
        return self.history.release.number


def stories(store: Store, sealed: Sealed) -> list[Story]:
    all_of, runs, outcomes = histories(store), TrainingRuns(store, sealed), _outcomes(store)
    whole = cache(store.profile)
    clean = cache(lambda key: sealed.holdout.clean(whole(key)))

    def story(each: History) -> Story:
        release, base = each.release, all_of[each.release.base or 0].release
        before, after = clean(base.profile), clean(release.profile)
        old = set(before.all_examples())
        return Story(
            history=each,
            profile=whole(release.profile),
            health=health_of(whole(release.profile)),
            score=_score(all_of, release.number),
            production=outcomes.get(release.number),
            changes=_changes(before, after),
            prompt=_prompt_changes(before.prompt if release.number else "", after.prompt, sealed),
            examples=[] if sealed.unknown else [new for new in after.all_examples() if new not in old],
            left_out=len(whole(release.profile).learned()) - len(after.learned()),
            shifts=None if release.origin is Origin.BASELINE else runs.shifts(base, release),
        )

    return list(map(story, all_of))


def _score(all_of: list[History], number: int) -> Mean | None:
    """As `history.measured` gives it, with the number of tasks behind it."""
    if gain := all_of[number].release.gain:
        return Mean(gain.after, gain.tasks)
    later = (each.release.gain for each in reversed(all_of) if each.release.base == number)
    return next((Mean(gain.before, gain.tasks) for gain in later if gain), None)


def _outcomes(store: Store) -> dict[int, Mean]:
    """An input that comes many times counts once: its runs are not independent."""
    query = """SELECT release, avg(outcome) AS mean, count(*) AS count FROM (
            SELECT release, avg(outcome) AS outcome FROM traces
            WHERE release IS NOT NULL AND outcome IS NOT NULL GROUP BY release, input_hash)
        GROUP BY release"""
    return {row["release"]: Mean(row["mean"], row["count"]) for row in query_rows(store, query).to_pylist()}


def _changes(before: Profile, after: Profile) -> list[Change]:
    causes = {f"+ {noun}: {entry.text}": entry.cause for (noun, _), entry in after.entries().items()}
    return [Change(line[0], line[2:], causes.get(line, "")) for line in describe(before, after)]


def _prompt_changes(before: str, after: str, sealed: Sealed) -> list[Change]:
    """The owner may have pasted a task, or a key, into the prompt."""
    if before == after:
        return []
    if any(map(sealed.holdout.quoted_in, (before, after))):
        return [Change("~", WITHHELD)]
    old, new = redact(before).splitlines(), redact(after).splitlines()
    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
    return [Change(line[0] if before else " ", line[1:]) for line in lines if not line.startswith("@")]
