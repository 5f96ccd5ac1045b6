"""Differences between profiles: in words, and carried from one profile to another."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from apexflow.core.examples import Example, Examples
from apexflow.core.profile import AGENT_SLOTS, Entries, Profile
from apexflow.core.render import added_tokens

Item = TypeVar("Item")
ENTRY_NAMES = {"harness": "rule", "principles": "principle"}
MOST_ENTRIES = 12


def changed_slots(before: Profile, after: Profile) -> list[str]:
    return [slot for slot in AGENT_SLOTS if before.value_id(slot) != after.value_id(slot)]


def marks(before: Profile, after: Profile, slot: str) -> tuple[str, ...]:
    """Ids of what was added: of each new entry, or of the slot's whole value."""
    if slot not in ENTRY_NAMES:
        return (after.value_id(slot),)
    held = {entry.id for entry in getattr(before, slot)}
    return tuple(entry.id for entry in getattr(after, slot) if entry.id not in held)


def starts_holding(before: Profile, after: Profile) -> bool:
    """Whether the output is newly held to its contract."""
    return after.topology.holds_output and not before.topology.holds_output


def describe(before: Profile, after: Profile) -> list[str]:
    """A line for each change."""
    lines = ["~ the owner's prompt was edited"] if before.prompt != after.prompt else []
    for slot, name in ENTRY_NAMES.items():
        old, new = ({e.id: e.text for e in getattr(profile, slot)} for profile in (before, after))
        lines += [f"- {name}: {text}" for key, text in old.items() if key not in new]
        lines += [f"+ {name}: {text}" for key, text in new.items() if key not in old]
    changed = changed_slots(before, after)
    if "examples" in changed:
        lines.append(f"~ examples: {describe_examples(after.examples)}")
    if "topology" in changed:
        looks_alike = str(before.topology) == str(after.topology)
        lines.append(f"~ topology: {after.topology}" + ", with other contracts or cases" * looks_alike)
    return lines


def describe_examples(examples: Examples) -> str:
    parts = [f"{len(examples.fixed)} fixed"] if examples.fixed else []
    if examples.nearest:
        parts.append(
            f"the {examples.nearest} nearest of {len(examples.pool)}" + " by answer" * examples.by_answer
        )
    return ", and ".join(parts) or "none"


def carry(slot: str, parent: Profile, candidate: Profile, onto: Profile) -> Profile:
    """Makes in `onto` the change that `candidate` made to one slot of `parent`."""
    if slot in ENTRY_NAMES:
        old, new, held = (getattr(profile, slot) for profile in (parent, candidate, onto))
        return onto.with_value(slot, _merge(old, new, held, lambda entry: entry.id))
    if slot == "examples" and onto.value_id(slot) != parent.value_id(slot):
        return onto.with_value(slot, _merge_examples(parent.examples, candidate.examples, onto.examples))
    return onto.with_value(slot, candidate.value(slot))


def _merge_examples(old: Examples, new: Examples, held: Examples) -> Examples:
    def key(example: Example) -> str:
        return example.source.input_hash

    return Examples(
        fixed=_merge(old.fixed, new.fixed, held.fixed, key),
        pool=_merge(old.pool, new.pool, held.pool, key),
        nearest=max(new.nearest, held.nearest),
        by_answer=new.by_answer or held.by_answer,
    )


def _merge(
    old: Sequence[Item], new: Sequence[Item], held: Sequence[Item], key: Callable[[Item], Hashable]
) -> tuple[Item, ...]:
    before, after = set(map(key, old)), set(map(key, new))
    kept = {key(item): item for item in held if key(item) in after or key(item) not in before}
    return tuple((kept | {key(item): item for item in new if key(item) not in before}).values())


def add_entries(profile: Profile, slot: str, new: Entries, token_cap: int) -> Profile:
    """Adds entries. When there are too many, or the prompt would pass its cap, they replace the oldest."""
    entries = _merge((), new, getattr(profile, slot), lambda entry: entry.id)[-MOST_ENTRIES:]
    while entries and added_tokens(profile.with_value(slot, entries)) > token_cap:
        entries = entries[1:]
    return profile.with_value(slot, entries) if entries else profile
