"""How a release goes to production and comes back: approval, rollback and export."""

from datetime import UTC, datetime
from itertools import takewhile

from apexflow.core.errors import InputError
from apexflow.core.profile import added_marks, describe
from apexflow.core.progress import say
from apexflow.core.proof import Proof
from apexflow.core.records import Adoption, Cause, Move, Release, Status, Trial
from apexflow.core.scan import scan
from apexflow.core.state import Events, State
from apexflow.core.values import count
from apexflow.releases.history import ReleaseStatus, histories, lineage
from apexflow.releases.served import Served
from apexflow.releases.serving import serve_live, serve_release
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


def go_live(state: State, release: Release, cause: Cause, share: float) -> Move:
    """With a `share` below 1, the rest of the traffic stays with the last release that had all of it."""
    assert state.live
    rest = state.live.trial or state.live
    on_trial = share < 1 and release.number not in (state.live.release, rest.release)
    return Move(
        release=release.number,
        profile=release.profile,
        cause=cause,
        time=datetime.now(UTC),
        trial=Trial(share=share, release=rest.release, profile=rest.profile) if on_trial else None,
    )


def approve(store: Store, which: int | str = "latest", share: float = 1) -> Move:
    """Approving a release that is on trial gives it all of the traffic. Once more changes nothing."""
    release = store.release(which)
    profile = store.profile(release.profile)
    check_text(store, release, "go live")
    with store.writing() as state:
        if state.live and state.live.release == release.number and not state.live.trial:
            return state.live
        is_being_proved = state.open_proof and state.open_proof.release == release.number
        move = go_live(state, release, Cause.APPROVED, 1 if is_being_proved else share)
        assert state.live
        if undone := undone_by(store, release, state.live):
            move = move.model_copy(update={"reason": undone})
        store.commit(Events(move=move, adoptions=not_in(release, state)))
    if undone:
        say(f"Warning: release {release.number} was not built on what was live, so {move.reason}.")
    if state.baseline and store.profile(state.baseline.profile).own != profile.own:
        say(f"Release {release.number} has your prompt from before an edit, so that edit is not live now.")
    if _was_demoted(store, release):
        say(f"Warning: a later check found harm in release {release.number}. Consider `apexflow rollback`.")
    warn_if_forgotten(store, release)
    return move


def _was_demoted(store: Store, release: Release) -> bool:
    """Since it was made, as under a new scorer."""
    own = {each.attempt for each in release.adoptions}
    since = takewhile(lambda events: events.release != release, store.events())
    return any(c.attempt in own and c.status is Status.DEMOTED for events in since for c in events.statuses)


def warn_if_forgotten(store: Store, release: Release) -> None:
    if store.holds_forgotten(release.profile):
        say(
            f"Warning: release {release.number} has weights or examples from traces that have since been "
            "forgotten, and may repeat them. `apexflow rollback` takes it out of production."
        )


def undone_by(store: Store, release: Release, live: Move) -> str:
    """In words, what has changed in production since the release was made, and is not so in the release."""
    try:
        built_on = store.release(release.base or 0)
        base, own, now = map(store.profile, (built_on.profile, release.profile, live.profile))
    except AlteredError:  # A release that cannot be read must not stand in the way of another.
        return ""
    if not (undone := [line for line in describe(base, now) if line in describe(own, now)]):
        return ""
    if histories(store)[built_on.number].status is ReleaseStatus.ROLLED_BACK:
        return f"it brings back changes of release {built_on.number}, which was rolled back"
    return f"it undoes {count(len(undone), 'change')} that release {live.release} had"


def not_in(release: Release, state: State) -> tuple[Adoption, ...]:
    released = {each.attempt for each in release.adoptions}
    return tuple(each for each in state.adoptions if each.attempt not in released)


def rollback(store: Store, to: int | str | None = None) -> Move:
    """To an earlier release that has been live: by default the latest that had all of the traffic.

    While a release is being proved in production, that is the one to go, and the live one stays.
    """
    live, reason = store.release("live"), "rolled back by the owner"
    with store.writing() as state:
        if (proof := state.open_proof) and (to is None or store.release(to) == live):
            events = withdrawing(store, proof.ending(Status.DEMOTED, reason))
        else:
            events = rolling_back(store, to, reason)
        store.commit(events)
    assert events.move
    warn_if_forgotten(store, store.release("live"))
    return events.move


def rolling_back(store: Store, to: int | str | None, reason: str) -> Events:
    *earlier, live = map(store.release, lineage(store))
    if to is None and not earlier:
        raise InputError(f"No release was live before release {live.number}, so there is none to go back to.")
    target = store.release(way_back(store) if to is None else to)
    if target not in earlier:
        raise InputError(
            f"Release {target.number} was not live before release {live.number}, or was rolled back. "
            f"`rollback N` goes back to release N; `apexflow approve N` puts any release live."
        )
    return _undoing(store, target, [*earlier[earlier.index(target) + 1 :], live], reason)


def way_back(store: Store) -> int:
    """Where a rollback goes by default. A release that never ended its trial must not get all the traffic."""
    all_of, earlier = histories(store), lineage(store)[:-1]
    return next((number for number in reversed(earlier) if not all_of[number].moves[-1].trial), earlier[0])


def withdrawing(store: Store, ended: Proof) -> Events:
    events = _undoing(store, store.release(ended.against), [store.release(ended.release)], ended.reason)
    return events.model_copy(update={"proof": ended})


def _undoing(store: Store, target: Release, undone: list[Release], reason: str) -> Events:
    """What those releases added is barred, so that it never goes live again by itself."""
    before = store.profile(target.profile)
    try:
        marks = added_marks(before, store.profile(undone[-1].profile))
    except AlteredError:  # Going back is the way out of that.
        marks = [mark for release in undone for each in release.adoptions for mark in each.marks]
    return Events(
        move=Move(
            release=target.number,
            profile=target.profile,
            cause=Cause.ROLLBACK,
            time=datetime.now(UTC),
            reason=reason,
            rolled_back=tuple(release.number for release in undone),
        ),
        statuses=tuple(
            each.given(Status.DEMOTED, reason) for release in undone for each in release.adoptions
        ),
        adoptions=(),
        barred=(*(release.profile for release in undone), *marks),
    )


def check_text(store: Store, release: Release, action: str) -> None:
    """Every route to production passes the scan."""
    profile = store.profile(release.profile)
    if findings := scan(profile, store.cited_traces(profile.learned())):
        raise InputError(
            f"Release {release.number} cannot {action}: {'; '.join(findings[:3])}. "
            "Remove the traces behind it with `apexflow forget`, and run the cycle again."
        )


def exported(store: Store, which: str) -> Served:
    """For "live", what `load` would serve, a trial included. A number is that release alone."""
    live = store.state().serving
    if which.lower() == "live" or (live is None and which.lower() in ("0", "latest")):
        return serve_live(store, live)
    if (release := store.release(which)).is_staged:  # No check has read what a cycle staged.
        check_text(store, release, "be exported")
    return serve_release(store, release.number)
