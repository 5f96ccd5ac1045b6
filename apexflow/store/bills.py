"""What each tick spent. It stands beside the journal, whose earlier formats have no place for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from apexflow.core.records import Plan, Tick
from apexflow.core.slot import find_slot
from apexflow.core.spend import Spend
from apexflow.core.values import Value
from apexflow.store.calls import Call
from apexflow.store.files import write_text


class Bill(Value):
    total: Spend = Spend()
    attempts: dict[str, Spend] = Field(default_factory=dict)
    """By slot and domain. The rest of the total went to the checks."""

    @classmethod
    def of(cls, plan: Plan, calls: Iterable[Call]) -> "Bill":
        """The attempts on a domain share their parent's runs, which count for the first that made calls."""
        calls = list(calls)
        attempts = {f"{slot}/{domain}": Spend() for slot, domain in plan.jobs if find_slot(slot)}
        busy = {call.attempt for call in calls}
        first = {domain: f"{slot}/{domain}" for slot, domain in plan.jobs[::-1] if f"{slot}/{domain}" in busy}
        rest = Spend()
        for call in calls:
            if (key := call.attempt or "") not in attempts:
                rest += call.spend
                continue
            attempts[first[key.partition("/")[2]] if call.profile == plan.start else key] += call.spend
        return cls(total=sum(attempts.values(), rest), attempts=attempts)


@dataclass(frozen=True)
class Bills:
    folder: Path

    def write(self, tick: int, bill: Bill) -> None:
        write_text(self._path(tick), bill.model_dump_json(exclude_defaults=True), durable=False)

    def read(self, tick: int) -> Bill | None:
        """None for a tick of an earlier version, or if the file is lost: no decision rests on it."""
        try:
            return Bill.model_validate_json(self._path(tick).read_bytes())
        except (OSError, ValueError):
            return None

    def added_to(self, tick: Tick) -> Tick:
        if not (bill := self.read(tick.number)):
            return tick
        spends = {key: spend.untimed for key, spend in bill.attempts.items()}
        attempts = tuple(each.model_copy(update={"spent": spends.get(each.key)}) for each in tick.attempts)
        return tick.model_copy(update={"spent": bill.total.untimed, "attempts": attempts})

    def _path(self, tick: int) -> Path:
        return self.folder / f"{tick:06}.json"
