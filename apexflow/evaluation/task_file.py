"""A file of tasks, with the owner's own names for its columns."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.evaluation.task_rows import COLUMNS, NAMES, distinct, to_task
from apexflow.files.cells import read_text
from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.rows import Row, format_of, pick, read_rows

Map = Mapping[str, str | Mapping[str, str]]
FLAT = ("csv", "tsv", "xlsx", "xlsm", "db", "sqlite", "sqlite3")
_ABSENT = object()


def read_task_file(workspace: Path, path: Path, domain: str, settings: DomainSettings) -> list[Task]:
    fields = list(_fields(settings.map))
    rows = _rows(path, fields)
    if not rows:
        raise InputError(f"{path} holds no tasks. Add rows with `input` and `expected`.")
    if settings.answers:
        rows = _joined(rows, _rows(workspace / settings.answers, fields), settings.map)
    for field in fields:
        if all(pick(row.fields, field, _ABSENT) is _ABSENT for row in rows):
            raise InputError(
                f"No record of {path.name} has the field {field!r}, which `map` under [domains.{domain}] "
                f"names. Choose from those in {rows[0].where}: {', '.join(rows[0].fields)}."
            )
    return distinct(
        to_task(_mapped(row, settings.map), row.where, domain, settings.default_expected) for row in rows
    )


def _rows(path: Path, fields: Sequence[str]) -> list[Row]:
    rows = read_rows(path, (*COLUMNS, *fields))
    if format_of(path) not in FLAT:
        return list(rows)
    # A spreadsheet holds fields, or a chat, as JSON in a cell.
    return [Row(row.where, {name: unpack(cell) for name, cell in row.fields.items()}) for row in rows]


def _fields(mapping: Map) -> Iterator[str]:
    for given in mapping.values():
        yield from filter(None, [given] if isinstance(given, str) else given.values())


def _mapped(row: Row, mapping: Map) -> dict[str, Any]:
    """A field that is mapped to one column is not taken for another by its name."""
    used = {fold(name) for name in (*mapping, *_fields(mapping))}
    rest = {name: value for name, value in row.fields.items() if fold(name) not in used}
    return rest | {column: _value(row, given) for column, given in mapping.items()}


def _value(row: Row, given: str | Mapping[str, str]) -> Any:
    if isinstance(given, str):
        return pick(row.fields, given) if given else None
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
