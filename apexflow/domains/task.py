"""Tasks, and reading them from what the owner gives."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from apexflow.errors import InputError
from apexflow.files.json_rows import unpack
from apexflow.files.names import fold
from apexflow.files.rows import format_of, read_rows
from apexflow.profiles.render import input_text
from apexflow.traces.cells import read_text
from apexflow.values import Value, as_text, input_hash, normalise

NAMES = {
    "id": ("id", "task_id"),
    "input": ("input", "question", "prompt", "query", "text", "task", "messages"),
    "expected": ("expected", "expected_output", "answer", "label", "target", "reference"),
    "group": ("group",),
}
COLUMNS = tuple(name for names in NAMES.values() for name in names)


class Task(Value):
    id: str
    input: JsonValue
    expected: JsonValue = None
    group: str | None = None
    """Tasks that are not independent share a group: they stay in one split, and count as one."""
    domain: str = ""

    @cached_property
    def text(self) -> str:
        return input_text(self.input)

    @cached_property
    def hash(self) -> str:
        return input_hash(as_text(self.input))

    @property
    def answer(self) -> str | None:
        return None if self.expected is None else as_text(self.expected)

    @property
    def unit(self) -> str:
        return self.hash if self.group is None else input_hash(f"group {self.group}")


def read_tasks(path: Path, domain: str) -> list[Task]:
    # A spreadsheet holds fields, or a chat, as JSON in a cell.
    read = unpack if format_of(path) in ("csv", "tsv") else lambda value: value
    tasks = distinct(
        to_task({name: read(value) for name, value in row.fields.items()}, row.where, domain)
        for row in read_rows(path, COLUMNS)
    )
    if not tasks:
        raise InputError(f"{path} holds no tasks. Add rows with `input` and `expected`.")
    return tasks


def to_task(fields: Mapping[str, Any], where: str, domain: str) -> Task:
    named = {fold(str(name)): value for name, value in fields.items()}
    given = {column: _cell(named.get(_name_of(column, named, where))) for column in NAMES}
    if given["input"] is None:
        raise InputError(
            f"{where}: no `input`. Its columns are {', '.join(map(str, fields))}; "
            "a task has `input`, and may have `id`, `expected` and `group`."
        )
    return Task(
        id=read_text(given["id"]) or input_hash(as_text(given["input"]))[:12],
        input=given["input"],
        expected=given["expected"],
        group=read_text(given["group"]),
        domain=domain,
    )


def _name_of(column: str, named: Collection[str], where: str) -> str:
    found = [name for name in NAMES[column] if fold(name) in named]
    if len(found) > 1 and column not in found:
        raise InputError(
            f"{where}: both `{found[0]}` and `{found[1]}` could be `{column}`. Rename the one meant."
        )
    return fold(found[0] if found else column)


def _cell(value: Any) -> JsonValue:
    return read_text(value) if isinstance(value, str) else cast(JsonValue, to_jsonable_python(value))


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Duplicates count once. Sorted by hash, so that the order of a file's rows changes nothing."""
    by_input: dict[str, Task] = {}
    by_id: dict[str, Task] = {}
    for task in tasks:
        if by_id.setdefault(task.id, task).hash != task.hash:
            raise InputError(f"Two different tasks have the id {task.id!r}. Give each its own.")
        first = by_input.setdefault(task.hash, task)
        if normalise(first.answer or "") != normalise(task.answer or ""):
            raise InputError(
                f"Tasks {first.id!r} and {task.id!r} have the same input but expect different answers. "
                "Correct or remove one."
            )
    return [by_input[key] for key in sorted(by_input)]
