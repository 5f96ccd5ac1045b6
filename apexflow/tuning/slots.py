"""A run's slots of numbers: what scores each, and which of its adopted values is in use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.profile import AGENT_SLOTS
from apexflow.core.records import Numbers, Status, Tuned
from apexflow.core.values import digest
from apexflow.loop.snapshot import recent
from apexflow.store.store import Store
from apexflow.tuning.problems import Bench, Effort
from apexflow.tuning.replay import replay_bench, replays
from apexflow.tuning.spec import SEARCH_SPECS, Spec, as_spec


@dataclass(frozen=True)
class NumberSlots:
    specs: Mapping[str, Spec] = field(default_factory=dict)
    given: Mapping[str, Sequence[Bench]] = field(default_factory=dict)
    """The caller's problems, by slot. A search slot that has none replays recorded searches."""
    effort: Effort = field(default_factory=Effort)

    @property
    def setting(self) -> str:
        specs = {slot: [spec.numbers, sorted(spec.whole)] for slot, spec in self.specs.items()}
        problems = {
            slot: [
                [bench.name, [[p.name for p in split] for split in bench.splits.values()]] for bench in own
            ]
            for slot, own in self.given.items()
        }
        return digest(specs, problems, self.effort)

    def benches(self, store: Store, slot: str, numbers: Mapping[str, Numbers]) -> Sequence[Bench]:
        """Empty while there are too few searches to replay."""
        if slot in self.given:
            return self.given[slot]
        bench = replay_bench(replays(store), slot, numbers)
        return [bench] if bench else []

    def has_news(self, store: Store, slot: str) -> bool:
        """Replays cost so little that one gain would keep a slot first, replaying the same searches."""
        if slot in self.given or slot not in self.specs:
            return True
        tried = max((each.tick for each in recent(store).attempts if each.slot == slot), default=0)
        return any(replay.tick >= tried for replay in replays(store))

    def in_use(self, tuned: Mapping[str, Tuned], admitted: Collection[Status]) -> dict[str, Numbers]:
        """Each slot's latest value with an admitted stamp. Search slots steer even if not evolving."""
        numbers = {slot: spec.start for slot, spec in self.specs.items()}
        for slot, spec in {**SEARCH_SPECS, **self.specs}.items():
            for each in tuned.get(slot, Tuned()).values:
                if each.stamp in admitted and spec.fits(each.numbers):
                    numbers[slot] = each.numbers
        return numbers


def number_slots(
    slots: Sequence[str], specs: Mapping[str, Any], benches: Sequence[Bench], effort: Effort, has_tasks: bool
) -> NumberSlots:
    if taken := [slot for slot in specs if slot in AGENT_SLOTS]:
        raise InputError(f"`specs` names {taken[0]!r}, which is an agent slot. Give your slot another name.")
    own = {slot: as_spec(slot, specs.get(slot)) for slot in slots if slot not in AGENT_SLOTS}
    scored = [slot for slot in own if slot in specs or not has_tasks] or list(own)
    given = {slot: found for slot in scored if (found := _benches_of(slot, own[slot], benches))}
    if benches and not given:
        raise InputError(
            f"Domain {benches[0].name!r} holds problems, and `slots` has no slot to evolve on them. "
            f"Add {' or '.join(SEARCH_SPECS)}, or a slot of your own with its spec."
        )
    for slot, spec in own.items():
        if slot not in given and slot not in SEARCH_SPECS:
            raise InputError(f"Nothing scores the slot {slot!r}. Add a domain of problems to `domains`.")
        if slot in SEARCH_SPECS and has_tasks:
            _check_steers(slot, spec)
    return NumberSlots(own, given, effort)


def _benches_of(slot: str, spec: Spec, benches: Sequence[Bench]) -> list[Bench]:
    by_name = {bench.name: bench for bench in benches}
    names = by_name if spec.domains is None else spec.domains
    if unknown := [name for name in names if name not in by_name]:
        raise InputError(
            f"The spec of {slot!r} names the domain {unknown[0]!r}. Give a list from: {', '.join(by_name)}."
        )
    return [by_name[name] for name in names]


def _check_steers(slot: str, spec: Spec) -> None:
    known = SEARCH_SPECS[slot].numbers
    for name, (_, low, high) in spec.numbers.items():
        if name not in known or low < known[name][1] or high > known[name][2]:
            allowed = ", ".join(f"{each} ({least} to {most})" for each, (_, least, most) in known.items())
            raise InputError(f"{slot!r} steers the search on tasks, so its spec may hold only: {allowed}.")
