"""The owner's texts, as they wrote them, plus a value for each agent slot."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict, SerializationInfo, model_serializer, model_validator

from apexflow.core.edit import Edit
from apexflow.core.examples import Entry, Example, Learned
from apexflow.core.model import count_tokens
from apexflow.core.render import Setup
from apexflow.core.slot import SLOTS, Slot, find_slot, slot_named
from apexflow.core.texts import Texts
from apexflow.core.tools import Tool
from apexflow.core.values import Value, added_later, digest

if TYPE_CHECKING:
    from apexflow.core.settings import Settings

OWN = ("prompt", "texts", "tools")


class Profile(Value):
    """A value is stored under its slot's key, unless it is the default: a new slot changes no hash."""

    model_config = ConfigDict(extra="allow")
    prompt: str
    texts: dict[str, str] = added_later(default={})
    tools: tuple[Tool, ...] = added_later(default=())

    @classmethod
    def bare(cls, own: Texts) -> Self:
        """With nothing learned."""
        return cls(prompt=own.prompt, texts=own.named, tools=own.tools)

    @model_validator(mode="before")
    @classmethod
    def _read_slots(cls, given: dict[str, Any]) -> dict[str, Any]:
        slots = {slot_named(name): value for name, value in given.items() if name not in OWN}
        values = {slot: slot.reader.validate_python(slots[slot]) for slot in SLOTS if slot in slots}
        own = {name: given[name] for name in OWN if name in given}
        return own | {s.key: v for s, v in values.items() if v != s.default}

    @model_serializer(mode="wrap")
    def _write_slots(self, write: Callable[[Self], Any], info: SerializationInfo) -> Any:
        """A caller's `model_dump()` has every slot, as it would if slots were fields."""
        whole = {} if info.exclude_defaults else {slot.key: value for slot, value in self._values()}
        return write(self.model_copy(update=whole) if whole else self)

    def __getattr__(self, name: str) -> Any:
        """A caller's `statuses` reads a slot's value as `profile.rules`."""
        return self.value(name) if find_slot(name) else super().__getattr__(name)  # type: ignore[misc]

    def __hash__(self) -> int:
        return hash(self.prompt)

    @cached_property
    def own(self) -> Texts:
        """Before any edit. `setup.texts` has them as the agent gets them."""
        return Texts(self.prompt, self.texts, self.tools)

    @cached_property
    def id(self) -> str:
        return digest(self)

    @cached_property
    def setup(self) -> Setup:
        setup = Setup(self.own)
        for slot, value in self._values():
            setup = slot.apply(value, setup)
        return setup

    @property
    def added_tokens(self) -> int:
        """The most that the profile adds to the owner's texts for any one task."""
        return self.setup.most_tokens - count_tokens(self.own.whole)

    @property
    def format_version(self) -> int:
        least = 1 if self.own.is_prompt_alone else 3
        return max(least, *(slot.format_version(value) for slot, value in self._values()))

    def value(self, slot: str) -> Any:
        found = slot_named(slot)
        return (self.model_extra or {}).get(found.key, found.default)

    def value_id(self, slot: str) -> str:
        return slot_named(slot).identity(self.value(slot))

    def with_value(self, slot: str, value: object) -> Self:
        return self._of(self.own, {**(self.model_extra or {}), slot: value})

    def with_texts(self, own: Texts) -> Self:
        return self._of(own, {slot.key: slot.refit(value, own) for slot, value in self._values()})

    def allowed(self, settings: "Settings") -> Self:
        held = {slot.key: value for slot, value in self._values()}
        left = {slot.key: slot.allowed(held[slot.key], settings) for slot in SLOTS}
        return self if left == held else self._of(self.own, left)

    def learned(self) -> list[Learned]:
        """Every text that the owner did not write."""
        return list(dict.fromkeys(each for slot, value in self._values() for each in slot.learned(value)))

    def entries(self) -> dict[tuple[str, str], Entry]:
        """By what each is called, and its id."""
        learned = ((slot, each) for slot, value in self._values() for each in slot.learned(value))
        return {(slot.noun, each.id): each for slot, each in learned if isinstance(each, Entry)}

    def ids_beyond(self, *others: "Profile | None") -> set[str]:
        """The ids of its entries that none of the others has."""
        return {name for _, name in set(self.entries()).difference(*(p.entries() for p in others if p))}

    def all_examples(self) -> list[Example]:
        return [each for each in self.learned() if isinstance(each, Example)]

    def all_edits(self) -> list[Edit]:
        return [each for each in self.learned() if isinstance(each, Edit)]

    def keeping(self, wanted: Callable[[Learned], bool]) -> Self:
        kept = {slot.key: slot.keeping(value, wanted) for slot, value in self._values()}
        return self._of(self.own, kept)

    def _of(self, own: Texts, values: dict[str, Any]) -> Self:
        return self.model_validate({"prompt": own.prompt, "texts": own.named, "tools": own.tools, **values})

    def _values(self) -> list[tuple[Slot[Any], Any]]:
        return [(slot, self.value(slot.key)) for slot in SLOTS]


def changed_slots(before: Profile, after: Profile) -> list[str]:
    return [slot.key for slot in SLOTS if before.value_id(slot.key) != after.value_id(slot.key)]


def marks(before: Profile, after: Profile, slot: str) -> tuple[str, ...]:
    return slot_named(slot).marks(before.value(slot), after.value(slot))


def added_marks(before: Profile, after: Profile) -> list[str]:
    return [mark for slot in changed_slots(before, after) for mark in marks(before, after, slot)]


def describe(before: Profile, after: Profile) -> list[str]:
    """A line for each change."""
    edited = before.own.differences(after.own)
    lines = [f"~ the owner's {title.removeprefix('the ')} was edited" for title in edited]
    if edited:  # What the owner has taken into their own words is not removed.
        edits = (each for each in before.all_edits() if each not in after.all_edits())
        taken = [each for each in edits if each.is_made_in(after.own, before.own)]
        before = before.keeping(lambda part: part not in taken)
    for slot in changed_slots(before, after):
        lines += slot_named(slot).describe(before.value(slot), after.value(slot))
    return lines


def carry(slot: str, parent: Profile, candidate: Profile, onto: Profile) -> Profile:
    """Makes in `onto` the change that `candidate` made to one slot of `parent`."""
    return onto.with_value(slot, slot_named(slot).merge(*(p.value(slot) for p in (parent, candidate, onto))))


def starts_holding(before: Profile, after: Profile) -> bool:
    """Whether the output is newly held to its contract."""
    return after.setup.topology.holds_output and not before.setup.topology.holds_output
