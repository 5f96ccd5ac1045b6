"""Scorers: from a task and what the agent returned, to a number from 0 to 1."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from apexflow.agents.result import Result
from apexflow.domains.task import Task
from apexflow.errors import InputError
from apexflow.values import as_text, normalise

NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Scorer:
    name: str
    """Identifies what the scorer does, for the cache."""
    score: Callable[[Task, Result], float | None]
    needs_expected: bool = False
    costly: bool = False
    """Whether its scores are worth caching."""

    def check(self, tasks: Sequence[Task]) -> None:
        """Refuses tasks on which even the expected answer would not score."""
        for task in tasks if self.needs_expected else ():
            if task.answer is None:
                raise InputError(
                    f"Task {task.id!r} has no `expected`, which the scorer {self.name!r} needs. Add it, or "
                    'use the agent\'s own score (scorer = "score") or a function (scorer = "module:name").'
                )
            if self.score(task, Result(output=task.answer)) != 1:
                raise InputError(
                    f"Task {task.id!r} expects {task.answer[:60]!r}, which the scorer {self.name!r} cannot "
                    "read. Correct it, or choose another scorer."
                )


def exact(task: Task, result: Result) -> float:
    if isinstance(task.expected, dict | list):
        return float(_parse(result.output) == task.expected)
    return float(normalise(result.output) == normalise(as_text(task.expected)))


def contains(task: Task, result: Result) -> float:
    """As whole words: "no" is not found in "know"."""
    wanted = re.escape(normalise(as_text(task.expected)))
    return float(bool(re.search(rf"(?<!\w){wanted}(?!\w)", normalise(result.output))))


def number(task: Task, result: Result) -> float:
    """The last number in the output. An expected answer with two numbers, such as 0,5, matches nothing."""
    wanted, got = (
        [float(found.replace(",", "")) for found in NUMBER.findall(text)]
        for text in (as_text(task.expected), result.output)
    )
    return float(len(wanted) == 1 and bool(got) and math.isclose(got[-1], wanted[0], rel_tol=1e-6))


def json_fields(task: Task, result: Result) -> float:
    """The share of the expected fields that the output has right."""
    expected = _parse(task.expected) if isinstance(task.expected, str) else task.expected
    if not isinstance(expected, dict | list):
        return 0.0
    wanted, got = dict(_leaves(expected)), dict(_leaves(_parse(result.output)))
    return sum(path in got and got[path] == leaf for path, leaf in wanted.items()) / len(wanted)


def _parse(text: str) -> JsonValue:
    try:
        parsed: JsonValue = json.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return None
    return parsed


def _leaves(value: JsonValue, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], JsonValue]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    else:
        yield path, normalise(value) if isinstance(value, str) else value


def own_score(task: Task, result: Result) -> float | None:
    return result.score


SCORERS = {
    "exact": Scorer("exact", exact, needs_expected=True),
    "contains": Scorer("contains", contains, needs_expected=True),
    "number": Scorer("number", number, needs_expected=True),
    "json": Scorer("json", json_fields, needs_expected=True),
    "score": Scorer("score", own_score),
}
