"""Problems, which score a slot's value, and the splits and seeds that keep them apart."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pydantic import Field

from apexflow.core.errors import InputError
from apexflow.core.values import Value, derive_seed
from apexflow.evaluation.domain import Split

SEEDS = {Split.TRAIN: 2, Split.VALIDATION: 4, Split.EXAM: 8}
"""How many are drawn, where none are given."""
_METHODS = ("fn", "score", "function", "run", "evaluate")


@dataclass(frozen=True)
class Problem:
    """`fn(value, seed)` scores a slot's value, which is a dict of numbers. Higher is better."""

    name: str
    fn: Callable[[dict[str, Any], int], float]
    calls: float = 1
    """What one run costs."""


@dataclass(frozen=True)
class Bench:
    """A domain of problems."""

    name: str
    train: Sequence[Problem]
    validation: Sequence[Problem]
    exam: Sequence[Problem] = ()
    replayed: bool = False
    """Whether its problems replay the record. Gains are then estimates, and a seed adds no evidence."""

    @property
    def splits(self) -> dict[Split, Sequence[Problem]]:
        return dict(zip(Split, (self.train, self.validation, self.exam), strict=True))


class Effort(Value):
    """How a value is searched for. Seeds that are not given are drawn afresh for each search."""

    seeds: tuple[int, ...] | None = Field(None, min_length=1)
    val_seeds: tuple[int, ...] | None = Field(None, min_length=1)
    rounds: int = Field(4, ge=1)

    def check(self) -> None:
        if shared := set(self.seeds or ()) & set(self.val_seeds or ()):
            raise InputError(f"`seeds` and `val_seeds` overlap: both hold {min(shared)}. Keep it in one.")

    def seeds_of(self, split: Split, seed: int) -> list[int]:
        given = {Split.TRAIN: self.seeds, Split.VALIDATION: self.val_seeds}.get(split)
        return list(dict.fromkeys(given or (derive_seed(seed, split, n) for n in range(SEEDS[split]))))


def holds_problems(splits: Iterable[Any]) -> bool:
    """Tasks are data, so a function anywhere in a domain says that it holds problems."""
    return any(_function(item) for split in splits for item in _items(split))


def given_bench(name: str, splits: Sequence[Any]) -> Bench:
    """From a pair of lists of problems, or a triple with the exam last."""
    if len(splits) not in (2, 3):
        raise InputError(f"Domain {name!r} must be (train, validation) or (train, validation, exam).")
    train, validation, *exam = (
        [_problem(item, f"Domain {name!r}, {split} problem {n}") for n, item in enumerate(_items(items), 1)]
        for split, items in zip(Split, splits, strict=False)
    )
    if not (train and validation):
        raise InputError(f"Domain {name!r} needs at least one training problem and one validation problem.")
    return Bench(name, train, validation, exam[0] if exam else ())


def check_benches(benches: Sequence[Bench]) -> None:
    """No name or function is in two splits, across domains too."""
    placed = {split: [p for bench in benches for p in bench.splits[split]] for split in Split}
    for one, other in combinations(Split, 2):
        known = {key: problem for problem in placed[one] for key in _keys(problem)}
        for problem in placed[other]:
            for key in known.keys() & _keys(problem):
                shared = "their name" if known[key].name == problem.name else "one function object"
                raise InputError(
                    f"The splits overlap: problems {known[key].name!r} ({one}) and {problem.name!r} "
                    f"({other}) share {shared}. Give each split problems of its own."
                )


def _keys(problem: Problem) -> tuple[object, ...]:
    """Each mention of a bound method makes a new object, so it is known by its parts."""
    fn = problem.fn
    return problem.name, (id(getattr(fn, "__func__", fn)), id(getattr(fn, "__self__", None)))


def _items(split: Any) -> Iterable[Any]:
    return split.items() if isinstance(split, Mapping) else split if isinstance(split, Iterable) else [split]


def _function(item: Any) -> Callable[..., Any] | None:
    parts: Iterable[Any]
    if isinstance(item, Mapping):
        parts = item.values()
    elif isinstance(item, tuple | list):
        parts = item
    else:
        own = getattr(item, "__dict__", {}).values()
        parts = (item, *(getattr(item, name, None) for name in _METHODS), *own)
    return next(filter(callable, parts), None)


def _problem(item: Any, where: str) -> Problem:
    if isinstance(item, Mapping):
        name = item.get("name")
    elif isinstance(item, tuple | list):
        name = item[0] if len(item) == 2 else None
    else:
        name = getattr(item, "name", None)
    if not (isinstance(name, str | int) and (function := _function(item))):
        raise InputError(f"{where} is {item!r:.80}. Give Problem(name, function), or (name, function).")
    return item if isinstance(item, Problem) else Problem(str(name), function)
