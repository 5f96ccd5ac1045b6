"""Releases that the owner's own changes make: the first prompt, an edit of it, and a new agent."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from apexflow.core.errors import InputError
from apexflow.core.profile import Profile, changed_slots, describe, marks
from apexflow.core.records import Adoption, Cause, Check, Move, Origin, Release, Status
from apexflow.core.settings import Settings, read_settings
from apexflow.core.state import Events, State
from apexflow.core.texts import Texts
from apexflow.releases.edited import reasons_to_wait, remarks_on
from apexflow.releases.history import last_edit, release_profiles
from apexflow.releases.moves import go_live
from apexflow.releases.own_texts import on_texts, read_own
from apexflow.store.files import AlteredError
from apexflow.store.store import Store

Test = Callable[[str, Profile, Profile], Check]
"""Given what changed, and two profiles: is the second worse than the first?"""


def take_changes(
    store: Store, settings: Settings, own: Texts, test: Test | None, tick: int | None = None
) -> Iterator[str]:
    """Yields a line for each change. With no `test` there are no tasks, and a change is not examined."""
    set_first(store, settings, own)
    _drop_disallowed(store, settings)
    for change in (_new_agent, _edit):
        state = store.state()
        if not (found := change(store, settings, state, own, test)):
            continue
        with store.writing() as now:
            if (now.moves, now.releases) != (state.moves, state.releases):
                continue  # The owner has approved or rolled back meanwhile. The next tick looks again.
            assert found.release
            store.commit(
                found.model_copy(update={"release": found.release.model_copy(update={"tick": tick})}),
                settings.production.format,
            )
        yield from found.release.notes


def set_first(store: Store, settings: Settings, own: Texts) -> None:
    """Release 0 is the prompt alone."""
    with store.writing() as state:
        if state.live is None:
            bare, now = store.keep(Profile.bare(own)), datetime.now(UTC)
            agent, model = settings.agent_name, settings.agent.listed_model
            release = Release(number=0, profile=bare, origin=Origin.BASELINE, agent=agent, model=model)
            move = Move(release=0, profile=bare, cause=Cause.BASELINE, time=now, reason="the owner's prompt")
            store.commit(Events(release=release, move=move), settings.production.format)


def _drop_disallowed(store: Store, settings: Settings) -> None:
    """An adopted model that the owner no longer lists goes, with all that was adopted on it. So does what
    holds something forgotten."""
    with store.writing() as state:
        kept = tuple(
            each
            for each in state.adoptions
            if _is_allowed(store, settings, each.candidate) and not store.holds_forgotten(each.candidate)
        )
        if kept != state.adoptions:
            store.commit(Events(adoptions=kept))


def _is_allowed(store: Store, settings: Settings, key: str) -> bool:
    with suppress(AlteredError):  # It is reported where the profile is needed.
        return (profile := store.profile(key)).allowed(settings) is profile
    return True


def _new_agent(
    store: Store, settings: Settings, state: State, own: Texts, test: Test | None
) -> Events | None:
    """What was learned stays live until it is shown to harm."""
    assert state.live and state.baseline
    # The releases since the baseline are one another's rivals, so each must be one that can still be run.
    since = {state.live.profile, *(each.profile for each in store.releases()[state.baseline.number :])}
    if state.baseline.agent == settings.agent_name and all(
        _is_allowed(store, settings, key) for key in since
    ):
        return None
    live = (before := store.profile(state.live.profile)).allowed(settings)
    bare, reason = Profile.bare(live.own), f"agent is now {settings.agent_name}"
    check = test("agent", bare, live) if test and live != bare else None
    if not (check and check.status == Status.DEMOTED):
        note = f"The {reason}. All that was learned stays live, as release {state.releases}."
        if lost := "; ".join(describe(before, live)):
            note = f"Release {state.releases} is live, without what your settings no longer allow: {lost}."
        release = _release(store, settings, state, live, check, note)
        return _live(state, release, f"the {reason}", state.live.trial.share if state.live.trial else 1)
    note = (
        f"The {reason}, and with it what was learned does harm: {_found(check)}. "
        f"Release {state.releases} is the prompt alone, and live. Each part has to be proved again."
    )
    learned = [
        Adoption(
            attempt=f"release {state.live.release}/{slot}", slot=slot,
            parent=store.keep(bare), candidate=store.keep(live), marks=marks(bare, live, slot),
        )
        for slot in changed_slots(bare, live)
    ]  # fmt: skip
    events = _live(state, _release(store, settings, state, bare, check, note), f"the {reason}", 1)
    return events.model_copy(update={"adoptions": (*learned, *state.adoptions)})


def _edit(store: Store, settings: Settings, state: State, own: Texts, test: Test | None) -> Events | None:
    """The edit is staged with all that was learned. It has one chance to go live by itself."""
    assert state.live
    live, number = store.profile(state.live.profile), state.releases
    if live.own == own:
        return None
    edited = store.forgotten.taken_out_of(on_texts(store, live, own))
    approve = f"`apexflow approve {number}` puts it live."
    what, last = " and ".join(live.own.differences(own)), last_edit(store)
    if store.profile(last.release.profile).own == own:
        if last.moves or last.release.profile == edited.id:
            return None
        note = f"Your edit of {what} still waits, now on top of release {state.live.release}. {approve}"
        return Events(release=_release(store, settings, state, edited, None, note))
    check = test("edit", live, edited) if test else None
    found = _found(check) if check else "there are no tasks to test it on"
    remarks, doubts = remarks_on(live, edited), list(reasons_to_wait(store, live, edited))
    found = ". ".join([found, *remarks, *doubts])
    if (
        (check and check.status != Status.PASSED)
        or doubts
        or not settings.loop.auto_release
        or edited.id in state.barred
    ):
        note = f"Your edit of {what} waits as release {number}: {found}. {approve}"
        return Events(release=_release(store, settings, state, edited, check, note))
    note = f"Your edit of {what} is live as release {number}, with all that was learned: {found}."
    release = _release(store, settings, state, edited, check, note)
    return _live(state, release, f"{what} was edited", settings.production.share)


def _release(
    store: Store, settings: Settings, state: State, profile: Profile, check: Check | None, note: str
) -> Release:
    assert state.live
    return Release(
        number=state.releases, profile=store.keep(profile), origin=Origin.BASELINE, agent=settings.agent_name,
        base=state.live.release, checks=(check,) if check else (), notes=(note,),
        model=settings.agent.listed_model,
    )  # fmt: skip


def _live(state: State, release: Release, reason: str, share: float) -> Events:
    move = go_live(state, release, Cause.BASELINE, share)
    return Events(release=release, move=move.model_copy(update={"reason": reason}))


def _found(check: Check) -> str:
    return f"{check.reason}, at {check.gain}" if check.gain else check.reason


def live_profile(store: Store, own: Texts) -> Profile:
    """All that is live, on the texts as the owner has them now."""
    live = store.state().live
    return on_texts(store, store.profile(live.profile), own) if live else Profile.bare(own)


def is_undone_edit(store: Store, release: Release) -> bool:
    """Whether the release is an edit that did not pass its test, and that the files no longer hold."""
    with suppress(InputError, AlteredError):
        if release.origin is Origin.BASELINE and any(c.status != Status.PASSED for c in release.checks):
            return store.profile(release.profile).own != read_own(store, read_settings(store.workspace))
    return False


def edit_note(store: Store, number: int, profile: Profile) -> str | None:
    """What to say of a release that lacks the texts as they are in the owner's files."""
    try:
        own = read_own(store, settings := read_settings(store.workspace))
    except InputError:  # A workspace of problems alone has no prompt.
        return None
    if profile.own == own:
        return None
    other = max((n for n, each in release_profiles(store).items() if each.own == own), default=None)
    where = "`apexflow improve` tests that edit" if other is None else f"Release {other} has that edit"
    if profile.prompt != own.prompt:
        return f"{settings.agent.prompt} differs from the prompt of release {number}. {where}."
    return f"You have edited {' and '.join(profile.own.differences(own))} since release {number}. {where}."


def release_profile(store: Store, which: int | str) -> tuple[int, Profile]:
    """Before the first cycle or tick, the owner's prompt stands as release 0."""
    if store.state().live is None and str(which).lower() in ("0", "live", "latest"):
        return 0, Profile.bare(read_own(store, read_settings(store.workspace)))
    release = store.release(which)
    return release.number, store.profile(release.profile)
