"""The owner's prompt, which is never edited, plus a value for each agent slot."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

from pydantic import Field

from apexflow.core.entry import Entry, Source
from apexflow.core.examples import Example, Examples
from apexflow.core.topology import Topology
from apexflow.core.values import Value, digest

AGENT_SLOTS = ("harness", "principles", "examples", "topology")
Entries = tuple[Entry, ...]
SlotValue = Entries | Examples | Topology


class Profile(Value):
    prompt: str
    harness: Entries = ()
    principles: Entries = ()
    examples: Examples = Field(default_factory=Examples)
    topology: Topology = Field(default_factory=Topology)

    @cached_property
    def id(self) -> str:
        return digest(self)

    @property
    def format_version(self) -> int:
        """The first version of the store, and of the exported file, that can hold it."""
        by_answer = self.examples.by_answer or self.topology.cases.by_answer
        return 2 if by_answer or any(each.tool_call for each in self.topology.contracts.values()) else 1

    def value(self, slot: str) -> SlotValue:
        value: SlotValue = getattr(self, slot)
        return value

    def value_id(self, slot: str) -> str:
        """Entries count by their text alone: the same rules, drawn from other traces, are the same value."""
        value = self.value(slot)
        return digest(slot, sorted(entry.id for entry in value) if isinstance(value, tuple) else value)

    def with_value(self, slot: str, value: SlotValue | str) -> Self:
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | {slot: value})

    def all_examples(self) -> list[Example]:
        return list(dict.fromkeys([*self.examples.fixed, *self.examples.pool, *self.topology.cases.pool]))

    def learned(self) -> Iterator[tuple[str, tuple[Source, ...]]]:
        """Every text that the owner did not write, with the traces that it came from."""
        for entry in (*self.harness, *self.principles):
            yield entry.text, entry.sources
        for example in self.all_examples():
            yield f"{example.input}\n{example.output}", (example.source,)
