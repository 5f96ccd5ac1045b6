"""What has become of each release."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from apexflow.core.profile import Profile
from apexflow.core.proof import Proof
from apexflow.core.records import Move, Origin, Release, Status
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


class ReleaseStatus(StrEnum):
    BASELINE = "baseline"
    UNEXAMINED = "unexamined"
    PASSED = "passed"
    APPROVED = "approved"
    """By hand, with no exam."""
    ROLLED_BACK = "rolled back"


FIRST_STATUS = {
    Origin.BASELINE: ReleaseStatus.BASELINE,
    Origin.CYCLE: ReleaseStatus.UNEXAMINED,
    Origin.TICK: ReleaseStatus.PASSED,
}


@dataclass
class History:
    release: Release
    time: datetime
    live: bool = False
    moves: list[Move] = field(default_factory=list)
    """Those that put it live, and those that rolled it back."""
    proof: Proof | None = None
    """Its trial with production as the exam."""
    replaced: int | None = None
    """The release that was live when it last went live, other than by a rollback."""

    @property
    def status(self) -> ReleaseStatus:
        if self.moves and self.moves[-1].release != self.release.number:
            return ReleaseStatus.ROLLED_BACK
        if not self.moves and self.release.origin is Origin.BASELINE:
            return ReleaseStatus.UNEXAMINED
        if self.proof and self.proof.status is Status.PASSED:
            return ReleaseStatus.PASSED
        if self.moves and self.release.is_staged:
            return ReleaseStatus.APPROVED
        return FIRST_STATUS[self.release.origin]


def histories(store: Store) -> list[History]:
    """By the release's number."""
    found: list[History] = []
    live = None
    for commit in store.commits_with("release", "proof", "move"):
        if commit.events.release:
            found.append(History(commit.events.release, commit.time))
        if proof := commit.events.proof:
            found[proof.release].proof = proof
        if move := commit.events.move:
            if move.release != live and not move.rolled_back:
                found[move.release].replaced = live
            live = move.release
            for number in (move.release, *move.rolled_back):
                found[number].moves.append(move)
    if live is not None:
        found[live].live = True
    return found


def readable_profile(store: Store, each: History) -> Profile | None:
    """None for a damaged release that was rolled back, which stands in the way of nothing."""
    try:
        return store.profile(each.release.profile)
    except AlteredError:
        if each.status is not ReleaseStatus.ROLLED_BACK:
            raise
        return None


def release_profiles(store: Store) -> dict[int, Profile]:
    """By number, without those whose file is damaged. For a search among them all."""
    found = {}
    for release in store.releases():
        with suppress(AlteredError):
            found[release.number] = store.profile(release.profile)
    return found


def last_edit(store: Store) -> History:
    """The latest release that brought new texts. What a cycle staged did so only if it was approved."""

    def is_edit(each: History) -> bool:
        if (base := each.release.base) is None:
            return True
        new = readable_profile(store, each)
        old = readable_profile(store, all_of[base])
        if not new or (old and old.own == new.own):
            return False
        return each.release.origin is Origin.BASELINE or bool(each.moves)

    all_of = histories(store)
    return next(filter(is_edit, reversed(all_of)))


def lineage(store: Store) -> list[int]:
    """The releases that have been live and were not rolled back, in the order of their last turn."""
    numbers: list[int] = []
    for commit in store.commits_with("move"):
        if move := commit.events.move:
            numbers = [each for each in numbers if each not in (move.release, *move.rolled_back)]
            numbers.append(move.release)
    return numbers


def best_releases(store: Store) -> tuple[int, ...]:
    """The live release, and then each since the baseline that may be better: none was proved to beat it."""
    all_of, found, beaten = histories(store), [], set[int | None]()
    for each in (all_of[number] for number in reversed(lineage(store))):
        if each.release.number not in beaten:
            found.append(each.release.number)
        if each.release.origin is Origin.BASELINE:
            break
        if each.status is ReleaseStatus.PASSED and not each.release.saving:
            beaten.add(each.proof.against if each.proof else each.release.base)
    return found[0], *reversed(found[1:])


def exam_score(all_of: list[History], number: int) -> tuple[float, int] | None:
    """Its mean, and on how many tasks: in its own look, or else the latest that it was the rival in."""
    if gain := all_of[number].release.gain:
        return gain.after, gain.tasks
    later = (each.release.gain for each in reversed(all_of) if each.release.base == number)
    return next(((gain.before, gain.tasks) for gain in later if gain), None)


def measured(all_of: list[History], number: int) -> float | None:
    return found[0] if (found := exam_score(all_of, number)) else None
