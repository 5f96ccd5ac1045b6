"""Tasks from the owner's rows and files, with their own names for the columns."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from apexflow.core.chat import ROLES
from apexflow.core.errors import InputError
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import ANY_OF, Task
from apexflow.core.tools import Tool, fields_of, schema_of
from apexflow.core.values import as_text, input_hash, normalise
from apexflow.files.cells import read_files, read_text
from apexflow.files.json_values import parse_whole, unpack
from apexflow.files.names import fold
from apexflow.files.response import response_steps
from apexflow.files.rows import Row, format_of, pick, read_rows
from apexflow.files.transcript import first_of, objects, role_of, text_of, unwrapped

NAMES = {
    "id": ("id", "task_id"),
    "input": ("input", "question", "prompt", "query", "text", "task", "messages"),
    "expected": (
        "expected",
        "expected_output",
        "expected_answer",
        "answer",
        "label",
        "target",
        "reference",
        "ground_truth",
    ),
    "group": ("group",),
    "logged_as": ("logged_as",),
    "variables": ("variables",),
    "from_trace": ("from_trace",),
    "tools": ("tools",),
}
COLUMNS = tuple(name for names in NAMES.values() for name in names)


def to_task(fields: Mapping[str, Any], where: str, domain: str, default_expected: JsonValue = None) -> Task:
    named = {fold(str(name)): value for name, value in fields.items()}
    given = {column: _cell(named.get(_name_of(column, named, where))) for column in NAMES}
    asked, answered = _without_reply(_with_plain_roles(_plain(given["input"])))
    if asked in (None, [], {}):
        raise InputError(
            f"{where}: no `input`. Its columns are {', '.join(map(str, fields))}. Fill it in or, if it has "
            'another name, write map = { input = "your.field" } under the domain.'
        )
    variables = values if isinstance(values := _plain(unpack(given["variables"])), dict) else {}
    # A columnar file gives each row the names of all, with no value.
    variables = {name: value for name, value in variables.items() if value is not None}
    trace = read_text(given["from_trace"]) if isinstance(asked, list) else None
    return Task(
        id=read_text(given["id"]) or input_hash(as_text([asked, variables] if variables else asked))[:12],
        input=asked,
        variables=variables,
        expected=next((each for each in (given["expected"], answered) if each is not None), default_expected),
        group=read_text(given["group"]) or trace,
        from_trace=trace,
        tools=_tools(given["tools"], where) if trace or _offers_tools(asked, given["tools"]) else (),
        domain=domain,
        logged_as=read_files(given["logged_as"]),
    )


def _with_plain_roles(given: JsonValue) -> JsonValue:
    """No server takes "User", and a task's words are those of the role "user"."""

    def plain(turn: JsonValue) -> JsonValue:
        if isinstance(turn, dict) and "content" in turn and (role := str(turn.get("role")).lower()) in ROLES:
            return turn | {"role": role}
        return turn

    return list(map(plain, given)) if isinstance(given, list) else given


def _offers_tools(asked: JsonValue, tools: JsonValue) -> bool:
    """As in a file for fine-tuning. A column of the tools that were used offers none."""
    if not (isinstance(asked, list) and isinstance(tools, list)):
        return False
    return all(isinstance(tool, dict) for tool in tools) and any(
        schema_of(fields_of(t)) for t in objects(tools)
    )


def _tools(given: JsonValue, where: str) -> tuple[Tool, ...]:
    if isinstance(given, list) and all(isinstance(tool, dict) for tool in given):
        return tuple(cast(list[Tool], given))
    if given is None:
        return ()
    raise InputError(f"{where}: `tools` is not a list of tools. Write it as OpenAI or Anthropic takes it.")


def _without_reply(given: JsonValue) -> tuple[JsonValue, JsonValue]:
    """A chat that ends with the assistant's turn, as in a file for fine-tuning, holds its own answer."""
    if not (isinstance(given, list) and _ends_with_reply(given)):
        return given, None
    last = unwrapped(cast(dict[str, Any], given[-1]))
    return given[:-1], last.get("tool_calls") or _reply_in(first_of(last, "content", "parts", "value"))


def _ends_with_reply(chat: list[JsonValue]) -> bool:
    """An "agent" or a "bot" is taken for a party to a transcript that is to be read whole."""
    if not (chat and isinstance(last := chat[-1], dict)):
        return False
    if last.get("role") == "assistant":
        return True
    is_party = fold(str(first_of(last, "role", "from", "type"))) in ("agent", "bot")
    roles = (role_of(unwrapped(turn)) for turn in reversed(objects(chat)))
    return not is_party and next(roles) == "assistant" and "user" in roles


def _reply_in(content: Any) -> JsonValue:
    """Of a provider's parts, the calls or else the words."""
    steps = response_steps(as_text(content)) if isinstance(content, list) else None
    if steps is None:
        return _cell(content)
    calls = (call for step in steps for call in step.calls)
    return [call.as_json() for call in calls] or _cell(text_of(content))


def _name_of(column: str, named: Collection[str], where: str) -> str:
    found = [name for name in NAMES[column] if fold(name) in named]
    if len(found) > 1 and column not in found:
        raise InputError(
            f"{where}: both `{found[0]}` and `{found[1]}` could be `{column}`. Say which under the domain, "
            f'as in map = {{ {column} = "{found[0]}" }}.'
        )
    return fold(found[0] if found else column)


def _cell(value: Any) -> JsonValue:
    if isinstance(value, str):
        return read_text(value)
    return _plain(value) if isinstance(value, float) else cast(JsonValue, to_jsonable_python(value))


def _plain(value: JsonValue) -> JsonValue:
    """A table with gaps stores 7 as 7.0, and a gap as NaN. That must move no task to another split."""
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def distinct(tasks: Iterable[Task]) -> list[Task]:
    """Duplicates count once. Sorted by hash, so that the order of a file's rows changes nothing."""
    by_input: dict[str, Task] = {}
    by_id: dict[str, Task] = {}
    for task in sorted(tasks, key=lambda task: (task.id, task.group or "", as_text(task.input))):
        if by_id.setdefault(task.id, task).hash != task.hash:
            raise InputError(f"Two different tasks have the id {task.id!r}. Give each its own.")
        first = by_input.setdefault(task.hash, task)
        if normalise(first.answer or "") != normalise(task.answer or ""):
            raise InputError(
                f"Tasks {first.id!r} and {task.id!r} have the same input but expect different answers. "
                f'Correct or remove one. To accept both, expect {{"{ANY_OF}": [...]}} in one task.'
            )
        if set(task.logged_as) - set(first.logged_as):
            both = tuple(sorted({*first.logged_as, *task.logged_as}))
            by_input[task.hash] = first.model_copy(update={"logged_as": both})
    return [by_input[key] for key in sorted(by_input)]


Fields = str | Mapping[str, str] | tuple[str, ...]
Map = Mapping[str, Fields]
FLAT = ("csv", "tsv", "xlsx", "xlsm", "db", "sqlite", "sqlite3")
_ABSENT = object()
_QUOTED = (
    r"""'([^']*)'|"([^"]*)"|\u201c([^\u201d]*)\u201d|\u2018([^\u2019]*)\u2019|\u201e([^\u201c]*)\u201c"""
)
TYPED_LIST = re.compile(rf"\[(?>(?:[\s,;]*+(?:{_QUOTED}))+)[\s,;]*+\]")
"""A list of texts as people type it, as a word processor curls it, and as NumPy prints it."""


def read_task_file(workspace: Path, path: Path, domain: str, settings: DomainSettings) -> list[Task]:
    fields = list(_fields(settings.map))
    rows = _rows(path, settings.map)
    if not rows:
        raise InputError(f"{path} holds no tasks. Add rows with `input` and `expected`.")
    if settings.answers:
        rows = _joined(rows, _rows(workspace / settings.answers, settings.map), settings.map)
    for field in fields:
        if all(pick(row.fields, field, _ABSENT) is _ABSENT for row in rows):
            raise InputError(
                f"No record of {path.name} has the field {field!r}, which `map` under [domains.{domain}] "
                f"names. Choose from those in {rows[0].where}: {', '.join(rows[0].fields)}."
            )
    read = (to_task(_mapped(row, settings.map), row.where, domain, settings.default_expected) for row in rows)
    tasks = distinct(_with_list(task, settings.separator) for task in read)
    return tasks if settings.near_copies else [task.model_copy(update={"distinct": True}) for task in tasks]


def _with_list(task: Task, separator: str | None) -> Task:
    """Reads a list that stands in `expected` as text, and is not JSON."""
    if not isinstance(text := task.expected, str) or isinstance(parse_whole(text), list | dict):
        return task
    if TYPED_LIST.fullmatch(text):
        return task.model_copy(update={"expected": ["".join(each) for each in re.findall(_QUOTED, text)]})
    if separator and separator in text:
        return task.model_copy(
            update={"expected": {ANY_OF: [each.strip() for each in text.split(separator)]}}
        )
    return task


def _rows(path: Path, mapping: Map) -> list[Row]:
    answers = _fields({"expected": mapping.get("expected", NAMES["expected"])})
    rows = read_rows(path, (*COLUMNS, *_fields(mapping)), list(answers))
    if format_of(path) not in FLAT:
        return list(rows)
    # A spreadsheet holds fields, or a chat, as JSON in a cell.
    return [Row(row.where, {name: unpack(cell) for name, cell in row.fields.items()}) for row in rows]


def _fields(mapping: Map) -> Iterator[str]:
    for given in mapping.values():
        fields = given.values() if isinstance(given, Mapping) else given
        yield from filter(None, [given] if isinstance(given, str) else fields)


def _mapped(row: Row, mapping: Map) -> dict[str, Any]:
    """A field that is mapped to one column is not taken for another by its name."""
    used = {fold(name) for name in (*mapping, *_fields(mapping))}
    rest = {name: value for name, value in row.fields.items() if fold(name) not in used}
    return rest | {column: _value(row, given) for column, given in mapping.items()}


def _value(row: Row, given: Fields) -> Any:
    if isinstance(given, str):
        return pick(row.fields, given) if given else None
    if isinstance(given, tuple):
        cells = [each for field in given if (each := _cell(pick(row.fields, field))) is not None]
        return {ANY_OF: cells} if cells[1:] else next(iter(cells), None)
    found = {name: pick(row.fields, field) for name, field in given.items()}
    return {name: value for name, value in found.items() if value not in (None, "")} or None


def _joined(rows: Sequence[Row], answers: Sequence[Row], mapping: Map) -> list[Row]:
    by_id: dict[str, Row] = {}
    for answer in answers:
        if by_id.setdefault(key := _id(answer, mapping), answer).fields != answer.fields:
            raise InputError(f"{answer.where}: the id {key!r} is also at {by_id[key].where}. Keep one.")
    return [Row(row.where, row.fields | by_id.get(_id(row, mapping), row).fields) for row in rows]


def _id(row: Row, mapping: Map) -> str:
    fields = [mapping["id"]] if "id" in mapping else NAMES["id"]
    if key := next(filter(None, (read_text(_value(row, field)) for field in fields)), None):
        return key
    raise InputError(f"{row.where}: no `id`, by which `answers` are joined to tasks. Add one.")
