"""What slots that hold a list of written instructions have in common."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, ProposeRequest
from apexflow.core.examples import Entries, Entry, Learned
from apexflow.core.profile import Profile
from apexflow.core.render import Setup
from apexflow.core.slot import Slot, merge_items
from apexflow.core.values import digest
from apexflow.slots.writing.wording import clashes

MOST_ENTRIES, CROWDED = 24, 6
ORIGIN_FORMAT = 3
"""The first version of the store in which an entry has an origin."""


class Change(NamedTuple):
    entry: Entry | None
    replaces: tuple[str, ...] = ()
    """The ids of entries that go."""


class EntrySlot(Slot[Entries]):
    kind, default, uses_writer = Entries, (), True

    @abstractmethod
    def write(self, evidence: Evidence) -> Iterable[Change]: ...

    def apply(self, value: Entries, setup: Setup) -> Setup:
        lines = (f"- {entry.text}".replace("\n", "\n  ") for entry in value)
        section = "\n".join([f"{self.name.capitalize()}:", *lines])
        return replace(setup, sections=(*setup.sections, section)) if value else setup

    def read(self, section: str) -> Entries:
        """The entries that `apply` wrote as this section. Empty for any other text."""
        heading, *items = section.split("\n- ")
        if heading != f"{self.name.capitalize()}:" or re.search(r"\n(?!- |  )", section):
            return ()
        return tuple(Entry(text=item.replace("\n  ", "\n")) for item in items)

    def propose(self, evidence: Evidence) -> Iterator[Entries]:
        """The changes together, each alone, and the value without one of the entries that it holds."""
        if evidence.shared:  # They were written for another agent, so each has to help by itself.
            changes = self.new_among(map(Change, evidence.shared), evidence)
            yield from (self.changed([change], evidence) for change in changes)
            return
        current: Entries = evidence.parent.value(self.name)
        staged = [] if evidence.staged is None else _lacking(evidence.staged.value(self.name), current)
        if evidence.propose:
            written = [Change(entry) for entry in _ask_caller(evidence, [*current, *staged])]
        else:
            written = self.new_among(self.write(evidence), evidence)
        for changes in (self.new_among(map(Change, staged), evidence), written):
            for some in (changes, *([change] for change in changes)):
                yield self.changed(some, evidence)
        # A race is short, so a new entry would often lose it by luck to the value without an old one.
        if current and not evidence.before and (len(current) >= CROWDED or not (staged or written)):
            yield tuple(entry for entry in current if entry != current[evidence.seed % len(current)])

    def new_among(self, changes: Iterable[Change], evidence: Evidence) -> list[Change]:
        """An entry replaces any that it rewords, extends or contradicts, and is then judged by the runs."""
        current = {entry.id: entry for entry in evidence.parent.value(self.name)}
        others = [entry for entry in evidence.parent.entries().values() if entry.id not in current]
        kept = list[Change]()
        bare = evidence.parent.with_value(self.name, ())
        for entry, replaces in changes:
            gone = [
                name
                for name in current
                if name in replaces or (entry and clashes(entry.text, current[name].text))
            ]
            if entry is None:
                if gone:
                    kept.append(Change(None, tuple(gone)))
            elif (why := evidence.why_not_again(entry)) or entry.id in current:
                evidence.drop(entry.text, why or "those very words were tried before")
            elif bare.with_value(self.name, [entry]).added_tokens > evidence.token_cap:
                evidence.drop(entry.text, "it is too long for `prompt_tokens`")
            elif any(clashes(entry.text, each.text) for each in others):
                evidence.drop(entry.text, "another entry covers the same ground")
            else:
                others.append(entry)
                kept.append(Change(entry, tuple(gone)))
        return kept

    def changed(self, changes: Sequence[Change], evidence: Evidence) -> Entries:
        """The parent's value, with these changes."""
        gone = {name for change in changes for name in change.replaces}
        parent = evidence.parent.with_value(
            self.name, [e for e in evidence.parent.value(self.name) if e.id not in gone]
        )
        new = tuple(change.entry for change in changes if change.entry)
        value: Entries = self.fit(parent, (*parent.value(self.name), *new), evidence.token_cap).value(
            self.name
        )
        return value

    def fit(self, profile: Profile, value: Entries, token_cap: int) -> Profile:
        """When there are too many entries, or the prompt would pass its cap, the oldest go."""
        entries = tuple({entry.id: entry for entry in value}.values())[-MOST_ENTRIES:]
        while entries and profile.with_value(self.name, entries).added_tokens > token_cap:
            entries = entries[1:]
        return profile.with_value(self.name, entries) if entries or not value else profile

    def learned(self, value: Entries) -> Entries:
        return value

    def keeping(self, value: Entries, wanted: Callable[[Learned], bool]) -> Entries:
        return tuple(filter(wanted, value))

    def describe(self, old: Entries, new: Entries) -> list[str]:
        sides = (("-", _lacking(old, new)), ("+", _lacking(new, old)))
        return [
            f"{sign} {self.noun}: {entry.shown}" + (f" (shared from {entry.origin})" if entry.origin else "")
            for sign, entries in sides
            for entry in entries
        ]

    def format_version(self, value: Entries) -> int:
        return ORIGIN_FORMAT if any(entry.origin for entry in value) else super().format_version(value)

    def merge(self, old: Entries, new: Entries, current: Entries) -> Entries:
        return merge_items(old, new, current, lambda entry: entry.id)

    def identity(self, value: Entries) -> str:
        """Entries count by their text alone: the same rules, drawn from other traces, are the same value."""
        return digest(self.key, sorted(entry.id for entry in value))

    def marks(self, old: Entries, new: Entries) -> tuple[str, ...]:
        return tuple(entry.id for entry in _lacking(new, old))


def _lacking(entries: Entries, others: Entries) -> list[Entry]:
    return [entry for entry in entries if entry.id not in {other.id for other in others}]


def _ask_caller(evidence: Evidence, current: Sequence[Entry]) -> Entries:
    assert evidence.propose
    slot, texts = evidence.slot, [entry.text for entry in current]
    request = ProposeRequest(slot, evidence.domain, texts, evidence.seed, evidence.runs, evidence.rejected)
    given = evidence.propose(request) or ()
    if isinstance(given, str | Mapping) or not all(isinstance(text, str) for text in given):
        raise InputError(f"For {slot!r}, `propose` must return a list of texts, not {given!r:.80}.")
    return tuple(Entry(text=text) for text in given)
