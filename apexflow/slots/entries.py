"""What slots that hold a list of written instructions have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, ProposeRequest
from apexflow.core.examples import Entries, Entry, Learned
from apexflow.core.profile import Profile
from apexflow.core.render import Setup
from apexflow.core.slot import Slot, merge_items
from apexflow.core.trace import Trace
from apexflow.core.values import digest

MOST_ENTRIES = 12
LOGGED = 40
"""Stored traces that a tick adds to the parent's own runs."""


class EntrySlot(Slot[Entries]):
    kind, default, uses_writer = Entries, (), True

    @abstractmethod
    def write(self, evidence: Evidence, current: Sequence[Entry]) -> Entries:
        """New entries for a tick, in one call: a writer's takes as long as dozens of the agent's."""

    def apply(self, value: Entries, setup: Setup) -> Setup:
        section = "\n".join([f"{self.name.capitalize()}:", *(f"- {entry.text}" for entry in value)])
        return replace(setup, sections=(*setup.sections, section)) if value else setup

    def propose(self, evidence: Evidence) -> Iterator[Entries]:
        """The new entries together, each alone, and the value without one of those it holds."""
        current: Entries = evidence.parent.value(self.name)
        known = {entry.id for entry in current}
        staged = [e for e in (evidence.staged or evidence.parent).value(self.name) if e.id not in known]
        write = _ask_caller if evidence.propose else self.write
        written = write(evidence, [*current, *staged])
        for new in (staged, written):
            for entries in (tuple(new), *((entry,) for entry in new)):
                yield self.add(evidence.parent, entries, evidence.token_cap).value(self.name)
        # A race is short, so a new entry would often lose it by luck to the value without an old one.
        if current and (len(current) >= MOST_ENTRIES // 2 or not (staged or written)):
            yield tuple(entry for entry in current if entry != current[evidence.seed % len(current)])

    def add(self, profile: Profile, value: Entries, token_cap: int) -> Profile:
        """When there are too many entries, or the prompt would pass its cap, they replace the oldest."""
        entries = self.merge((), value, profile.value(self.name))[-MOST_ENTRIES:]
        while entries and profile.with_value(self.name, entries).added_tokens > token_cap:
            entries = entries[1:]
        return profile.with_value(self.name, entries) if entries else profile

    def learned(self, value: Entries) -> Entries:
        return value

    def keeping(self, value: Entries, wanted: Callable[[Learned], bool]) -> Entries:
        return tuple(filter(wanted, value))

    def describe(self, old: Entries, new: Entries) -> list[str]:
        sides = (("-", _lacking(old, new)), ("+", _lacking(new, old)))
        return [f"{sign} {self.noun}: {entry.text}" for sign, entries in sides for entry in entries]

    def merge(self, old: Entries, new: Entries, current: Entries) -> Entries:
        return merge_items(old, new, current, lambda entry: entry.id)

    def identity(self, value: Entries) -> str:
        """Entries count by their text alone: the same rules, drawn from other traces, are the same value."""
        return digest(self.key, sorted(entry.id for entry in value))

    def marks(self, old: Entries, new: Entries) -> tuple[str, ...]:
        return tuple(entry.id for entry in _lacking(new, old))


def logged(traces: Sequence[Trace]) -> list[Trace]:
    """Our own older runs are left out: they show what earlier profiles did."""
    return [trace for trace in traces if trace.source != "self"]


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
