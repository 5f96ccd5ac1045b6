"""The one interface behind which agent slots differ. Nothing else branches on a slot's name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter

from apexflow.core.examples import Learned
from apexflow.core.render import Setup
from apexflow.core.texts import Texts
from apexflow.core.values import digest

if TYPE_CHECKING:
    from apexflow.core.evidence import Evidence
    from apexflow.core.profile import Profile
    from apexflow.core.settings import Settings

V = TypeVar("V")
Item = TypeVar("Item")


class Slot(ABC, Generic[V]):
    """Production imports every slot, so `propose` and `draft` import what is heavy only when they run."""

    name: str
    place: int
    """Slots are applied and shown in this order."""
    kind: Any
    """The type of its value."""
    default: V
    noun = "entry"
    """What one of its entries is called."""
    uses_writer = False
    races = True
    """If not, the first of its candidates that is allowed goes on alone."""
    teaches = False
    """Whether another model is given a value of its own before it is judged."""
    trains = False
    """Whether its values are trained. One then passes the training tasks, with more still to learn."""
    since_format = 1
    """The first version of the store that has the slot."""

    @property
    def key(self) -> str:
        """Its name in stored profiles, hashes and seeds, which can never change."""
        return self.name

    @abstractmethod
    def apply(self, value: V, setup: Setup) -> Setup:
        """Requests, their cache keys, the token cap and the exported file all follow from the setup."""

    @abstractmethod
    def propose(self, evidence: "Evidence") -> Iterable[V]:
        """A tick's candidates, the most promising first."""

    def draft(self, evidence: "Evidence") -> V | None:
        """The parent's value with what a cycle adds, from traces alone."""
        return None

    @abstractmethod
    def learned(self, value: V) -> Iterable[Learned]:
        """Every text in the value, with its traces. The holdout, the scan and `forget` read these."""

    @abstractmethod
    def keeping(self, value: V, wanted: Callable[[Learned], bool]) -> V: ...

    @abstractmethod
    def describe(self, old: V, new: V) -> list[str]:
        """A line for each change, which starts with +, - or ~."""

    def merge(self, old: V, new: V, current: V) -> V:
        """Makes in `current` the change that led from `old` to `new`."""
        return new

    def refit(self, value: V, texts: Texts) -> V:
        """What is left of the value once the owner has changed their texts."""
        return value

    def allowed(self, value: V, settings: "Settings") -> V:
        """What is left of the value once the owner has changed their settings."""
        return value

    def fit(self, profile: "Profile", value: V, token_cap: int) -> "Profile":
        """The profile with the value in it, as far as the cap allows."""
        changed = profile.with_value(self.name, value)
        return changed if changed.added_tokens <= max(token_cap, profile.added_tokens) else profile

    def identity(self, value: V) -> str:
        return digest(self.key, value)

    def marks(self, old: V, new: V) -> tuple[str, ...]:
        """Ids of what was added, by which it is known if it is proposed again."""
        return (self.identity(new),)

    def format_version(self, value: V) -> int:
        """The first version of the store that can hold the value."""
        return 1 if value == self.default else self.since_format

    def is_implied(self, settings: "Settings") -> bool:
        """Whether other keys ask for the slot, where `slots` is not given."""
        return False

    def check(self, settings: "Settings") -> None:
        """Refuses a search that asks for the slot, if it lacks something that the owner has to supply."""
        return

    def why_unusable(self, settings: "Settings") -> str | None:
        return None

    @cached_property
    def reader(self) -> TypeAdapter[V]:
        return TypeAdapter(self.kind)


SLOTS: list[Slot[Any]] = []
"""Filled by `apexflow.slots`, which the package imports before anything else."""


def register(slot: Slot[Any]) -> None:
    SLOTS[:] = sorted([*SLOTS, slot], key=lambda each: each.place)


def find_slot(name: str) -> Slot[Any] | None:
    """None for a slot of numbers."""
    return next((slot for slot in SLOTS if name in (slot.name, slot.key)), None)


def slot_named(name: str) -> Slot[Any]:
    if (slot := find_slot(name)) is None:
        raise ValueError(f"there is no agent slot {name!r}")
    return slot


def slot_name(name: str) -> str:
    """Records spell a slot as the owner did, so that their programs find it. This is its one true name."""
    return slot.name if (slot := find_slot(name)) else name


def for_slot(found: Mapping[str, Item], name: str) -> Item | None:
    return next((item for key, item in found.items() if slot_name(key) == slot_name(name)), None)


def needs_writer(names: Iterable[str]) -> list[Slot[Any]]:
    return [slot for slot in map(find_slot, names) if slot and slot.uses_writer]


def merge_items(
    old: Sequence[Item], new: Sequence[Item], current: Sequence[Item], key: Callable[[Item], Hashable]
) -> tuple[Item, ...]:
    before, after = set(map(key, old)), set(map(key, new))
    kept = {key(item): item for item in current if key(item) in after or key(item) not in before}
    return tuple((kept | {key(item): item for item in new if key(item) not in before}).values())
