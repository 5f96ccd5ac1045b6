"""Scorers: from a task and what the agent returned, to a number from 0 to 1."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import JsonValue

from apexflow.core.errors import InputError
from apexflow.core.task import Task, accepted_in
from apexflow.core.values import as_text, normalise
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.contracts import choices_among
from apexflow.evaluation.result import Result, Scored
from apexflow.evaluation.scorers.numbers import PLAIN_NUMBER, expected_number, final_number
from apexflow.evaluation.scorers.replies import (
    json_in,
    marked,
    plain,
    said,
    same,
    tagged,
    unfenced,
)
from apexflow.evaluation.scorers.tool_calls import A_CALL, right_calls, tool_call
from apexflow.evaluation.scorers.words import holds
from apexflow.files.json_values import parse_whole

FEWEST_LISTED = 2
"""One other label is often there by chance, as in "Yes, no problem"."""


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
    write: Callable[[JsonValue], str | None] | None = None
    """A right answer, for a scorer whose `expected` only describes one."""
    lists_answers: bool = False
    """Whether a list is several accepted answers, and not itself the answer."""
    reads: str = "an answer that is not empty"
    """What `expected` must be, in words for the owner."""

    def knowing(self, choices: Sequence[str], train: Sequence[Task] = ()) -> "Scorer":
        """Given the labels among which a domain's answers choose. Only `contains` has a use for them."""
        if self.score is not contains:
            return self
        labels = set(_items(choices)) or choices_among(_items(task.expected for task in train))
        return replace(self, score=partial(contains, labels=sorted(labels))) if labels else self

    def prepare(self, tasks: Sequence[Task]) -> list[Task]:
        self.check(tasks)
        return list(map(self._with_answers, tasks))

    def _with_answers(self, task: Task) -> Task:
        accepted = accepted_in(task.expected, lists=self.lists_answers)
        if accepted == [task.expected]:
            return task.model_copy(update={"written": self.write(task.expected)}) if self.write else task
        return task.model_copy(update={"accepted": tuple(map(self._written, accepted))})

    def _written(self, expected: JsonValue) -> str:
        return (self.write and self.write(expected)) or as_text(expected)

    def check(self, tasks: Sequence[Task]) -> None:
        """Refuses tasks on which even an expected answer would not score."""
        for task in tasks if self.needs_expected else ():
            if task.expected is None:
                raise InputError(
                    f"Task {task.id!r} has no `expected`, which the scorer {self.name!r} needs. Add it, or "
                    'name its column with map = { expected = "FIELD" } under its domain. The scorers '
                    '"judge", "score" and "module:name" need none.'
                )
            rights = list(map(self._written, accepted_in(task.expected, lists=self.lists_answers)))
            for right in rights or [as_text(task.expected)]:
                if not rights or self.score(task, Result(output=right)) not in (1, Scored(score=1)):
                    raise InputError(
                        f"Task {task.id!r} expects {right[:60]!r}, which the scorer {self.name!r} cannot "
                        f"read. It takes {self.reads}. Correct it, or choose another scorer."
                    )


def exact(task: Task, result: Result) -> float:
    """Of the output as it is, or of the answer that it marks or wraps."""
    reply = said(result.output)
    answer = marked(reply)
    texts = {result.output, reply, answer, unfenced(answer), plain(answer)}
    readings, values = set(map(normalise, texts)), list(map(parse_whole, texts))
    wanted = [*accepted_in(task.expected, lists=True), *accepted_in(task.expected)]
    if structures := [each for each in map(_structure, wanted) if each is not None]:
        values += _json_of(result.output, structures)

    def is_given(expected: JsonValue) -> bool:
        value = _structure(expected) or expected
        text = normalise(as_text(expected))
        if not isinstance(value, str) and any(same(value, each) for each in values):
            return True
        # In a CSV file that pandas saved, 7 may have become 7.0.
        return bool(readings & {text, re.sub(r"^(-?\d+)\.0$", r"\1", text)})

    return float(any(map(is_given, wanted)))


def contains(task: Task, result: Result, labels: Sequence[str] = ()) -> float:
    """As whole words: "no" is not found in "know", nor 5 in 5.25. Of a list, every item."""
    reply = tagged(said(result.output))
    readings = {reply, plain(reply)}

    def has_all(expected: JsonValue) -> bool:
        items = listed if isinstance(listed := _structure(expected), list) and listed else [expected]
        return all(any(holds(text, item) for text in readings) for item in items)

    is_found = any(map(has_all, accepted_in(task.expected)))
    return float(is_found and not _lists_labels(reply, task, labels))


def _items(answers: Iterable[JsonValue]) -> list[str]:
    """Where an answer is a list of labels, each counts."""
    return [as_text(item) for answer in answers for item in accepted_in(answer, lists=True)]


def _lists_labels(reply: str, task: Task, labels: Sequence[str]) -> bool:
    """Whether it names most of the wrong labels too. Numbers are left out, since working is full of them."""
    right = "\n".join(task.answers)
    wrong = [label for label in labels if any(map(str.isalpha, label)) and not holds(right, label)]
    named = sum(holds(reply, label) for label in wrong)
    return named >= FEWEST_LISTED and 2 * named > len(wrong)


def number(task: Task, result: Result) -> float:
    got = final_number(plain(marked(said(result.output))))
    wanted = (expected_number(as_text(each)) for each in accepted_in(task.expected, lists=True))
    return float(any(got.is_same(each) for each in wanted if got and each))


def json_fields(task: Task, result: Result) -> float:
    """The share of the expected fields that the output has right."""
    structures = [each for each in map(_structure, accepted_in(task.expected)) if each is not None]
    given = [dict(_leaves(value)) for value in _json_of(result.output, structures)]
    return max(
        (
            sum(path in got and same(got[path], leaf) for path, leaf in wanted.items()) / len(wanted)
            for wanted in (dict(_leaves(each)) for each in structures)
            for got in given
        ),
        default=0.0,
    )


def _json_of(output: str, wanted: Sequence[JsonValue]) -> tuple[JsonValue, JsonValue]:
    """The output itself, whose fields may only look like a message's, and the JSON that it says."""

    def fits(value: JsonValue) -> bool:
        if isinstance(value, dict):
            return any(isinstance(each, dict) and (not each or each.keys() & value) for each in wanted)
        return any(type(each) is type(value) for each in wanted)

    return parse_whole(output), json_in(tagged(said(output)), fits)


def _structure(expected: JsonValue) -> JsonValue:
    """The expected object or list, whether the file holds it as such or as JSON in a text."""
    expected = parse_whole(unfenced(expected)) if isinstance(expected, str) else expected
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
    "exact": Scorer("exact", exact, needs_expected=True, lists_answers=True),
    "contains": Scorer("contains", contains, needs_expected=True),
    "number": Scorer("number", number, needs_expected=True, lists_answers=True, reads=PLAIN_NUMBER),
    "json": Scorer("json", json_fields, needs_expected=True, reads="a JSON object or list"),
    "tool_call": Scorer("tool_call", tool_call, needs_expected=True, write=right_calls, reads=A_CALL),
    "score": Scorer("score", own_score),
}
