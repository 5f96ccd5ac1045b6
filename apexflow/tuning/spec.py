"""What a slot of numbers may hold, and the proposer that needs no model."""

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pydantic import BaseModel

from apexflow.core.errors import InputError
from apexflow.core.evidence import Propose, ProposeRequest
from apexflow.core.records import Numbers
from apexflow.loop.race import Selection, TaskSampler

PROPOSALS = 4
"""What the default proposer offers in a round."""
STRIDE = 0.25
"""Its usual step, as a share of a number's range."""


@dataclass(frozen=True)
class Spec:
    """A slot of bounded numbers: `Spec({"chunks": (4, 1, 20)}, whole=["chunks"])`."""

    numbers: Mapping[str, Sequence[float]]
    """By name: (start, low, high)."""
    whole: Collection[str] = ()
    """The numbers that are integers."""
    propose: Propose | None = None
    """For this slot alone. It goes before the run's `propose`."""
    domains: Collection[str] | None = None
    """The domains of problems that score this slot. By default, all."""
    population: int = 1
    """How many of an attempt's best values have children in each round."""

    def __post_init__(self) -> None:
        if not self.numbers:
            raise InputError('A spec needs at least one number, as {"name": (start, low, high)}.')
        for name, given in self.numbers.items():
            is_triple = isinstance(given, Sequence) and len(given) == 3 and all(map(is_number, given))
            if not (is_triple and given[1] <= given[0] <= given[2]):
                raise InputError(
                    f"Give {name!r} in its spec as (start, low, high), with start in between, not {given!r}."
                )
        if not (isinstance(self.population, int) and self.population >= 1):
            raise InputError(f"`population` is {self.population!r}. Give a whole number, 1 or more.")
        if unknown := [name for name in self.whole if name not in self.numbers]:
            raise InputError(f"`whole` names {unknown[0]!r}. Give a list from: {', '.join(self.numbers)}.")

    @property
    def start(self) -> Numbers:
        return self.within({name: start for name, (start, _, _) in self.numbers.items()})

    def within(self, value: Mapping[str, float]) -> Numbers:
        """Each number at its nearest allowed value."""
        bounded = {name: min(max(value[name], low), high) for name, (_, low, high) in self.numbers.items()}
        return {name: round(n) if name in self.whole else float(n) for name, n in bounded.items()}

    def fits(self, value: Numbers) -> bool:
        return value.keys() == self.numbers.keys() and self.within(value) == value

    def read(self, slot: str, given: object, base: Numbers) -> Numbers:
        """A value that someone gave. The numbers that it leaves out are as in `base`."""
        value = given.model_dump() if isinstance(given, BaseModel) else given
        if not (
            isinstance(value, Mapping)
            and value.keys() <= self.numbers.keys()
            and all(map(is_number, value.values()))
        ):
            raise InputError(
                f"A value of {slot!r} must be a dict of finite numbers named {', '.join(self.numbers)}, "
                f"not {given!r:.80}."
            )
        return self.within({**base, **value})

    def nearby(self, request: ProposeRequest) -> list[Numbers]:
        """Gaussian steps, each with its mirror image, so that on any slope half of them climb."""
        draw = random.Random(request.seed)
        found = []
        for _ in range(PROPOSALS // 2):
            size = STRIDE * draw.choice((0.3, 1, 2))
            step = {name: draw.gauss(0, size * (high - low)) for name, (_, low, high) in self.numbers.items()}
            found += [{n: round(request.value[n] + way * step[n], 6) for n in step} for way in (1, -1)]
        return found


def is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _spec_of(kind: type[BaseModel]) -> Spec:
    fields = kind.model_json_schema()["properties"]
    return Spec({name: (each["default"], each["minimum"], each["maximum"]) for name, each in fields.items()})


SEARCH_SPECS = {"selection": _spec_of(Selection), "task_sampler": _spec_of(TaskSampler)}


def as_spec(slot: str, given: Any) -> Spec:
    """None stands for a search slot's own spec."""
    if given is None and slot in SEARCH_SPECS:
        return SEARCH_SPECS[slot]
    if isinstance(given, Spec):
        return given
    if isinstance(given, Mapping):
        return Spec(given)
    raise InputError(
        f'The spec of {slot!r} must be a Spec, or {{"name": (start, low, high)}}, not {given!r:.80}.'
    )
