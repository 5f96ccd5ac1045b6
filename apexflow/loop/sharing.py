"""Rules and principles that are live elsewhere, as candidates here. Their sources are only read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.examples import Entries, Entry, Source
from apexflow.core.profile import Profile
from apexflow.core.records import Plan, Verdict
from apexflow.core.scan import flaws
from apexflow.core.slot import SLOTS, slot_name
from apexflow.core.state import State
from apexflow.evaluation.holdout import Holdout
from apexflow.loop.snapshot import WINDOW
from apexflow.releases.history import histories
from apexflow.releases.served import read_export
from apexflow.slots.entries import EntrySlot
from apexflow.store.files import AlteredError
from apexflow.store.store import Store

MOST_TURNS = 2
"""A race is short, so a good entry can lose one by luck."""


@dataclass
class Offers:
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    """By slot, as the settings spell it."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sharing:
    store: Store
    sources: Sequence[str]
    slots: Sequence[str]
    holdout: Holdout

    def waiting(self, state: State) -> Offers:
        """What the next tick may try: it is new here, clean, and due for a turn."""
        offers, found = Offers(), list[tuple[str, Entry]]()
        for source in self.sources:
            try:
                live = read_shared(self.store.workspace, source)
                found += [(slot, entry) for slot in self.slots for entry in live.get(slot_name(slot), ())]
            except InputError as error:
                offers.notes.append(str(error))
        if not (found and state.live):
            return offers
        plans = [plan for plan in self.store.plans() if plan.tick <= state.ticks]
        known = {*self._known(state), *_not_due(plans, self._adopted(), state.ticks)}
        own = self.store.profile(state.live.profile).own.whole
        said = {note for plan in plans for note in plan.notes}
        for slot, entry in found:
            if entry.id in known:
                continue
            known.add(entry.id)
            if not (flaw := self._flaw(slot, entry, own)):
                offers.entries.setdefault(slot, []).append(entry)
            # Its text is not quoted, since that is what has to stay out of this workspace.
            elif (note := f"Entry {entry.id} from {entry.origin} is left out: it {flaw}.") not in said:
                offers.notes.append(note)
        return offers

    def _known(self, state: State) -> Iterator[str]:
        """What has ever been live here never comes back, however many workspaces it has passed through."""
        yield from (*state.barred, *(mark for each in state.adoptions for mark in each.marks))
        for key in {each.release.profile for each in histories(self.store) if each.moves}:
            with suppress(AlteredError):
                yield from (entry.id for entry in self.store.profile(key).entries().values())

    def _adopted(self) -> dict[int, set[str]]:
        """The ids of the entries that each tick adopted."""
        return {
            each.tick.number: {m for a in each.attempts if a.verdict is Verdict.ADOPT for m in a.marks}
            for each in self.store.events()
            if each.tick
        }

    def _flaw(self, slot: str, entry: Entry, own: str) -> str | None:
        if not self.holdout.clean(Profile(prompt="").with_value(slot, [entry])).learned():
            return "quotes, or was drawn from, one of your validation or exam tasks"
        return next(flaws(entry, own, {}), None)


def _not_due(plans: Sequence[Plan], adopted: Mapping[int, set[str]], ticks: int) -> list[str]:
    """The ids of entries that have had all of their turns, or one lately. A race ends once it has a winner,
    so the others have not had theirs."""
    turns: dict[str, set[int]] = defaultdict(set)
    for plan in plans:
        for offered in ({entry.id for entry in entries} for entries in plan.shared.values()):
            for name in offered & adopted.get(plan.tick, set()) or offered:
                turns[name].add(plan.tick)
    return [name for name, had in turns.items() if len(had) >= MOST_TURNS or max(had) > ticks - WINDOW]


def read_shared(workspace: Path, source: str) -> dict[str, Entries]:
    """By slot. Of an entry only its text comes in, and the hashes by which it can be sealed."""
    path = workspace / source
    try:
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"{path} is no folder or file. Correct `from` under [sharing].")
        release, live = _live_in(Store(path)) if path.is_dir() else _exported(path)
    except (InputError, OSError) as error:
        raise InputError(f"Nothing is shared from {source}: {error}") from error

    def brought(entry: Entry) -> Entry:
        # A trace's id is a workspace's own, and may name another trace here.
        cited = (Source(trace=f"{source}:{each.trace}", input_hash=each.input_hash) for each in entry.sources)
        return Entry(text=entry.text, sources=tuple(cited), origin=f"release {release} of {source}")

    return {slot: tuple(map(brought, entries)) for slot, entries in live.items()}


def _live_in(store: Store) -> tuple[int, dict[str, Entries]]:
    store.journal.check()
    if not (live := store.state().live):
        raise InputError(f"{store.folder} holds no release. Give a workspace that has run, or its export.")
    profile = store.profile(live.profile)
    return live.release, {slot.name: profile.value(slot.name) for slot in _entry_slots()}


def _exported(path: Path) -> tuple[int, dict[str, Entries]]:
    """A release on trial may be unproved, so the one that takes the rest of the traffic is read."""
    served = (both := read_export(path)).rest or both
    # Without `learned`, as from an earlier version, a file does not say where the owner's words end.
    sections = (served.learned or served.system_prompt).lstrip("\n").split("\n\n")
    live: dict[str, Entries] = {}
    for slot in reversed(_entry_slots()):
        if served.release and sections and (entries := slot.read(sections[-1])):
            live[slot.name] = entries
            sections.pop()
    return served.release, live


def _entry_slots() -> list[EntrySlot]:
    return [slot for slot in SLOTS if isinstance(slot, EntrySlot)]
