"""What the writer wrote with a run before it that has since become a validation or exam task.

It may have learned that run's answer without citing it. What is live stays: both sides of an exam have it.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from apexflow.core.examples import Entry
from apexflow.core.profile import Profile
from apexflow.core.records import Adoption, Attempt
from apexflow.core.trace import Trace
from apexflow.evaluation.holdout import Holdout
from apexflow.store.files import AlteredError
from apexflow.store.store import Store


def note_reading(
    store: Store,
    holdout: Holdout,
    written: Collection[str],
    read: Iterable[Trace],
    replaced: Iterable[str] = (),
) -> None:
    """An entry also rests on what was read for those that it replaces, and for itself if it is not new.
    A run that is held out by now does not count, since nothing that came of it was shown again."""
    shown = store.shown.read()
    logged = {trace.id for trace in read if trace.source != "self"}
    inherited = set[str]().union(*(shown.get(name, ()) for name in replaced))
    earlier = {name: inherited.union(shown.get(name, ())) for name in written}
    sealed = _sealed(store, holdout, earlier.values())
    waiting = {mark for each in store.state().adoptions for mark in each.marks}
    store.shown.add({name: logged | (runs - sealed) for name, runs in earlier.items()}, keep=waiting)


def fit_for_exam(store: Store, holdout: Holdout, profile: Profile, live: str) -> Profile:
    """Without what quotes or cites a held-out task, or is not live and was written in sight of one."""
    profile = holdout.clean(profile, store.cited_traces(profile.learned()))
    unfit = _written_in_sight(store, holdout, profile.ids_beyond(store.profile(live)))
    return profile.keeping(lambda part: not (isinstance(part, Entry) and part.id in unfit))


def adds_unfit(store: Store, holdout: Holdout, adoption: Adoption, live: str) -> bool:
    """Such a change goes whole. What is left of it may be only the removal of what it replaced."""
    with suppress(AlteredError):  # The chain check reports it.
        candidate = store.profile(adoption.candidate)
        added = candidate.keeping(lambda part: isinstance(part, Entry) and part.id in adoption.marks)
        return fit_for_exam(store, holdout, added, live).entries() != added.entries()
    return False


def fit_to_tell(store: Store, holdout: Holdout, attempts: Sequence[Attempt]) -> list[Attempt]:
    """Those that the writer may be reminded of."""
    unfit = _written_in_sight(store, holdout, {mark for each in attempts for mark in each.marks})
    return [each for each in attempts if unfit.isdisjoint(each.marks)]


def _written_in_sight(store: Store, holdout: Holdout, entries: Collection[str]) -> set[str]:
    read = {name: runs for name, runs in store.shown.read().items() if name in entries}
    sealed = _sealed(store, holdout, read.values())
    return {name for name, runs in read.items() if sealed.intersection(runs)}


def _sealed(store: Store, holdout: Holdout, readings: Iterable[Iterable[str]]) -> set[str]:
    runs = set[str]().union(*readings)
    held = {trace.id for trace in store.traces.fetch(sorted(runs)) if holdout.touches(trace)}
    return held | runs.intersection(holdout.hashes)
