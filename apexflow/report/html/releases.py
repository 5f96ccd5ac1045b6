"""Each release as the report tells it, with the training tasks that it fixed and broke."""

import difflib
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from apexflow.core.examples import Example
from apexflow.core.profile import Profile, describe
from apexflow.core.records import Origin, Release
from apexflow.core.redaction import redact
from apexflow.core.stats.pairs import score_interval
from apexflow.core.task import Task
from apexflow.core.texts import PROMPT
from apexflow.core.trace import FAILURE_BELOW
from apexflow.releases.history import History, exam_score, histories, readable_profile
from apexflow.report.html.sealed import WITHHELD, Sealed
from apexflow.report.releases import DAMAGED
from apexflow.report.views import query_rows
from apexflow.slots.health import health_of
from apexflow.store.store import Store

FEW = 20
Runs = list[tuple[float, str]]
"""A score and an output for each."""


@dataclass(frozen=True)
class Shift:
    task: Task
    before: str
    after: str


@dataclass(frozen=True)
class Shifts:
    both: int
    """How many training tasks were run with the release and with the one before it."""
    fixed: list[Shift]
    broke: list[Shift]

    @property
    def few(self) -> bool:
        return self.both < FEW


class TrainingRuns:
    """The runs that the search happened to make."""

    def __init__(self, store: Store, sealed: Sealed) -> None:
        self._tasks = sealed.train
        self._runs: dict[tuple[str, str], dict[tuple[str, str], Runs]] = defaultdict(
            lambda: defaultdict(list)
        )
        agents = {
            commit.events.tick.number: commit.state.baseline.agent
            for commit in store.commits_with("tick")
            if commit.events.tick and commit.state.baseline
        }
        query = """SELECT tick, profile, domain, task_id, score, coalesce(output, '') AS output
            FROM evaluations
            WHERE split = 'train' AND score IS NOT NULL AND profile IN (SELECT profile FROM releases)
            ORDER BY tick, stage, seed"""
        for row in query_rows(store, query).to_pylist():
            if row["tick"] in agents and (task := (row["domain"], row["task_id"])) in self._tasks:
                self._runs[agents[row["tick"]], row["profile"]][task].append((row["score"], row["output"]))

    def of(self, agent: str, profile: str) -> dict[tuple[str, str], Runs]:
        """By domain and id."""
        return self._runs[agent, profile]

    def shifts(self, base: Release, release: Release) -> Shifts:
        """Only runs of the release's own agent count, for both."""
        old, new = (self.of(release.agent, each.profile) for each in (base, release))
        both = sorted(old.keys() & new.keys())
        moved: dict[bool, list[Shift]] = {True: [], False: []}
        for key in both:
            if (passes := _passes(new[key])) != _passes(old[key]):
                moved[passes].append(Shift(self._tasks[key], _typical(old[key]), _typical(new[key])))
        return Shifts(len(both), fixed=moved[True], broke=moved[False])


def _passes(runs: Runs) -> bool:
    return fmean(score for score, _ in runs) >= FAILURE_BELOW


def _typical(runs: Runs) -> str:
    return (max if _passes(runs) else min)(runs)[1]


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
    profile: Profile | None
    """None if its file is damaged, and then so are `health` and `unsealed`."""
    health: float | None
    score: Mean | None
    production: Mean | None
    unsealed: Profile | None
    prompt: list[Change]
    examples: list[Example]
    """Those that it added."""
    left_out: int
    """Entries and examples that were drawn from what is now a held-out task."""
    shifts: Shifts | None

    @property
    def number(self) -> int:
        return self.history.release.number

    def changes_from(self, other: "Story") -> list[Change]:
        if not (self.unsealed and other.unsealed):
            return [Change("~", DAMAGED.format(other.number if self.unsealed else self.number))]
        entries = self.unsealed.entries().items()
        causes = {f"+ {noun}: {entry.shown}": entry.cause for (noun, _), entry in entries}
        lines = describe(other.unsealed, self.unsealed)
        return [Change(line[0], line[2:], causes.get(line, "")) for line in lines]


def stories(store: Store, sealed: Sealed, runs: TrainingRuns) -> list[Story]:
    all_of, outcomes = histories(store), _outcomes(store)
    profiles = [readable_profile(store, each) for each in all_of]
    clean = [profile and sealed.holdout.clean(profile) for profile in profiles]

    def story(each: History) -> Story:
        release, base = each.release, all_of[each.release.base or 0].release
        whole = profiles[release.number]
        before = clean[base.number]
        after = clean[release.number]
        prompt, examples = list[Change](), list[Example]()
        if before and after:
            prompt = _prompt_changes(_all_texts(before) if release.number else "", _all_texts(after), sealed)
            old = set(before.all_examples())
            examples = [] if sealed.unknown else [new for new in after.all_examples() if new not in old]
        return Story(
            history=each,
            profile=whole,
            health=health_of(whole) if whole else None,
            score=Mean(*found) if (found := exam_score(all_of, release.number)) else None,
            production=outcomes.get(release.number),
            unsealed=after,
            prompt=prompt,
            examples=examples,
            left_out=len(whole.learned()) - len(after.learned()) if whole and after else 0,
            shifts=None if release.origin is Origin.BASELINE else runs.shifts(base, release),
        )

    return list(map(story, all_of))


def _outcomes(store: Store) -> dict[int, Mean]:
    """An input that comes many times counts once: its runs are not independent."""
    query = """SELECT release, avg(outcome) AS mean, count(*) AS count FROM (
            SELECT release, avg(outcome) AS outcome FROM traces
            WHERE release IS NOT NULL AND outcome IS NOT NULL GROUP BY release, input_hash)
        GROUP BY release"""
    return {row["release"]: Mean(row["mean"], row["count"]) for row in query_rows(store, query).to_pylist()}


def _all_texts(profile: Profile) -> str:
    further = (f"\n\n[{name}]\n{text}" for name, text in profile.own.by_name.items() if name != PROMPT)
    return profile.prompt + "".join(further)


def _prompt_changes(before: str, after: str, sealed: Sealed) -> list[Change]:
    """The owner may have pasted a task, or a key, into the prompt."""
    if before == after:
        return []
    if any(map(sealed.holdout.quoted_in, (before, after))):
        return [Change("~", WITHHELD)]
    old, new = redact(before).splitlines(), redact(after).splitlines()
    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
    return [Change(line[0] if before else " ", line[1:]) for line in lines if not line.startswith("@")]
