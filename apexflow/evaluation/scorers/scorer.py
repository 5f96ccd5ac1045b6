"""Scorers: from a task and what the agent returned, to a number from 0 to 1."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from apexflow.core.errors import InputError
from apexflow.core.task import Task
from apexflow.core.values import as_text, normalise
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.result import Result, Scored
from apexflow.evaluation.scorers.replies import parse_reply, same
from apexflow.evaluation.scorers.tool_calls import right_calls, tool_call

NUMBER = re.compile(
    r"(?<![a-z0-9_.])-?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?", re.I | re.ASCII
)
LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff]"
"""Of a script that puts spaces between its words, which Thai, Lao, Japanese and Chinese do not."""


@dataclass(frozen=True)
class Scorer:
    name: str
    """Identifies what the scorer does, for the cache."""
    score: Callable[[Task, Result], float | Scored | None]
    needs_expected: bool = False
    costly: bool = False
    """Whether its scores are worth caching."""
    calls: int = 0
    """What one score takes from the budget."""
    write: Callable[[Task], str | None] | None = None
    """A right answer, for a scorer whose `expected` only describes one."""

    def prepare(self, tasks: Sequence[Task]) -> list[Task]:
        write = self.write
        ready = [task.model_copy(update={"written": write(task)}) if write else task for task in tasks]
        self.check(ready)
        return ready

    def check(self, tasks: Sequence[Task]) -> None:
        """Refuses tasks on which even the expected answer would not score."""
        for task in tasks if self.needs_expected else ():
            if task.answer is None:
                raise InputError(
                    f"Task {task.id!r} has no `expected`, which the scorer {self.name!r} needs. Add it, or "
                    'name its column with map = { expected = "FIELD" } under its domain. The scorers '
                    '"judge", "score" and "module:name" need none.'
                )
            right = (self.write and self.write(task)) or task.answer
            if self.score(task, Result(output=right)) not in (1, Scored(score=1)):
                raise InputError(
                    f"Task {task.id!r} expects {task.answer[:60]!r}, which the scorer {self.name!r} cannot "
                    "read. Correct it, or choose another scorer."
                )


def exact(task: Task, result: Result) -> float:
    expected = _structure(task) or task.expected
    if not isinstance(expected, str) and same(expected, parse_reply(result.output)):
        return 1.0
    # In a CSV file that pandas saved, 7 may have become 7.0.
    wanted = normalise(as_text(task.expected))
    return float(normalise(result.output) in (wanted, re.sub(r"^(-?\d+)\.0$", r"\1", wanted)))


def contains(task: Task, result: Result) -> float:
    """As whole words: "no" is not found in "know", nor 5 in 5.25. Of a list, every item."""
    expected = _structure(task)
    wanted = expected if isinstance(expected, list) and expected else [task.expected]
    return float(all(_holds(normalise(result.output), normalise(as_text(each))) for each in wanted))


def _holds(text: str, wanted: str) -> bool:
    before = rf"(?<!{LETTER})" * bool(re.match(LETTER, wanted)) + r"(?<!\d[.,])" * wanted[:1].isdigit()
    after = rf"(?!{LETTER})" * bool(re.match(LETTER, wanted[-1:])) + r"(?![.,]\d)" * wanted[-1:].isdigit()
    return bool(re.search(before + re.escape(wanted) + after, text))


def number(task: Task, result: Result) -> float:
    """The last number in the output. An expected answer with two numbers, such as 0,5, matches nothing."""
    wanted, got = _numbers(as_text(task.expected)), _numbers(result.output)
    if len(wanted) != 1 or not got:
        return 0.0
    return float(math.isclose(got[-1], wanted[0], rel_tol=1e-6) and abs(got[-1] - wanted[0]) < 0.005)


def _numbers(text: str) -> list[float]:
    plain = re.sub(r"-[$€£]", "-", normalise(text).replace("\N{MINUS SIGN}", "-"))
    return [float(found.replace(",", "")) for found in NUMBER.findall(plain)]


def json_fields(task: Task, result: Result) -> float:
    """The share of the expected fields that the output has right."""
    if (expected := _structure(task)) is None:
        return 0.0
    wanted, got = dict(_leaves(expected)), dict(_leaves(parse_reply(result.output)))
    return sum(path in got and same(got[path], leaf) for path, leaf in wanted.items()) / len(wanted)


def _structure(task: Task) -> JsonValue:
    """The expected object or list, whether the file holds it as such or as JSON in a text."""
    expected = parse_reply(task.expected) if isinstance(task.expected, str) else task.expected
    return expected if isinstance(expected, dict | list) else None


def _leaves(value: JsonValue, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], JsonValue]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    else:
        yield path, value


def own_score(task: Task, result: Result) -> float:
    if result.score is None:
        raise RunFailed('the scorer "score" needs the agent to return a `score` beside its `output`')
    return result.score


SCORERS = {
    "exact": Scorer("exact", exact, needs_expected=True),
    "contains": Scorer("contains", contains, needs_expected=True),
    "number": Scorer("number", number, needs_expected=True),
    "json": Scorer("json", json_fields, needs_expected=True),
    "tool_call": Scorer("tool_call", tool_call, needs_expected=True, write=right_calls),
    "score": Scorer("score", own_score),
}
