"""The owner's prompt alone: release 0, and a new baseline after each edit of the prompt or the agent."""

from datetime import UTC, datetime

from apexflow.core.profile import Profile, changed_slots, marks
from apexflow.core.progress import say
from apexflow.core.records import Adoption, Cause, Move, Origin, Release, Status
from apexflow.core.settings import read_prompt, read_settings
from apexflow.core.state import Events, State
from apexflow.store.store import Store


def set_baseline(store: Store, prompt: str, agent: str, version: int | None = None) -> None:
    with store.writing() as state:
        if _is_current(store, state, prompt, agent):
            return
        bare, number = store.keep(Profile(prompt=prompt)), state.releases
        reason = _what_changed(state, agent)
        base = state.live.release if state.live else None
        store.commit(
            Events(
                release=Release(number=number, profile=bare, origin=Origin.BASELINE, agent=agent, base=base),
                move=Move(
                    release=number, profile=bare, cause=Cause.BASELINE, time=datetime.now(UTC), reason=reason
                ),
                adoptions=(*_learned(store, state), *state.adoptions),
            ),
            version,
        )
    if number:
        say(f"Release {number} is the prompt alone, and live: {reason}. What was learned is examined again.")


def live_profile(store: Store, prompt: str, agent: str) -> Profile:
    """What is live, or will be once `set_baseline` has run."""
    state = store.state()
    if state.live and _is_current(store, state, prompt, agent):
        return store.profile(state.live.profile).with_prompt(prompt)
    return Profile(prompt=prompt)


def release_profile(store: Store, which: int | str) -> tuple[int, Profile]:
    """Before the first cycle or tick, the owner's prompt stands as release 0."""
    if store.state().live is None and str(which).lower() in ("0", "live", "latest"):
        return 0, Profile(prompt=read_prompt(store.workspace, read_settings(store.workspace)))
    release = store.release(which)
    return release.number, store.profile(release.profile)


def _is_current(store: Store, state: State, prompt: str, agent: str) -> bool:
    baseline = state.baseline
    return (
        baseline is not None and baseline.agent == agent and store.profile(baseline.profile).prompt == prompt
    )


def _what_changed(state: State, agent: str) -> str:
    if state.baseline is None:
        return "the owner's prompt"
    return "the prompt was edited" if state.baseline.agent == agent else f"the agent is now {agent}"


def _learned(store: Store, state: State) -> list[Adoption]:
    """The live release's values, which wait until they are proved on the new baseline."""
    if state.live is None:
        return []
    live = store.profile(state.live.profile)
    bare = Profile(prompt=live.prompt)
    proved = store.release("live").origin is Origin.TICK
    return [
        Adoption(
            attempt=f"release {state.live.release}/{slot}",
            slot=slot,
            parent=store.keep(bare),
            candidate=live.id,
            marks=marks(bare, live, slot),
            status=Status.PASSED if proved else Status.UNEXAMINED,
        )
        for slot in changed_slots(bare, live)
    ]
