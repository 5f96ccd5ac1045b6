"""The records of a data file, whatever its format, each with the place that an error should name."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apexflow.errors import InputError
from apexflow.files.csv_rows import read_csv
from apexflow.files.json_rows import read_json, read_json_lines, unpack
from apexflow.files.names import fold
from apexflow.files.parquet_rows import read_parquet

Reader = Callable[[Path, Collection[str]], Iterator[tuple[str, Any]]]
"""Given a file and the field names hoped for, yields each record's place in the file, and the record."""

READERS: dict[str, Reader] = {
    "csv": read_csv,
    "tsv": read_csv,
    "json": read_json,
    "jsonl": read_json_lines,
    "ndjson": read_json_lines,
    "parquet": read_parquet,
}


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    fields: dict[str, Any]
    """JSON values, under the names that the file gives them. Every cell of a CSV file is text."""


def format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def read_rows(path: Path, columns: Collection[str] = (), format: str | None = None) -> Iterator[Row]:
    """Passes over empty rows. `columns` are the names hoped for, which tell a header from a title."""
    try:
        for place, record in _reader(path, format)(path, columns):
            where = f"{path.name}, {place}"
            if not isinstance(record, dict | None):
                raise InputError(
                    f'{where}: a record must be an object, such as {{"input": "..."}}, and this is '
                    f"{record!r:.40}. Correct it or take it out."
                )
            fields = {name: None if _is_gap(value) else value for name, value in (record or {}).items()}
            if any(value not in (None, "") for value in fields.values()):
                yield Row(where, fields)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the file.") from error


def pick(fields: Mapping[str, Any], path: str, default: Any = None) -> Any:
    """The value at a dotted path, in any letter case. A number indexes a list, and -1 is its last item."""
    if path in fields:
        return fields[path]
    return _descend(fields, path.split("."), default)


def _is_gap(value: Any) -> bool:
    """pandas marks an empty cell with NaN."""
    return isinstance(value, float) and math.isnan(value)


def _descend(value: Any, steps: list[str], default: Any) -> Any:
    if not steps:
        return value
    value = unpack(value)
    if isinstance(value, Mapping):
        # A name may itself hold dots, as "gen_ai.prompt" does.
        for length in range(len(steps), 0, -1):
            name = ".".join(steps[:length])
            key = name if name in value else next((key for key in value if fold(key) == fold(name)), None)
            if key is not None:
                return _descend(value[key], steps[length:], default)
    is_index = steps[0].removeprefix("-").isdecimal()
    if isinstance(value, list) and is_index and -len(value) <= int(steps[0]) < len(value):
        return _descend(value[int(steps[0])], steps[1:], default)
    return default


def _reader(path: Path, format: str | None) -> Reader:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    if reader := READERS.get((format or format_of(path)).lower()):
        return reader
    if format:
        raise InputError(
            f"{format!r} is not a format that apexflow reads. Choose from: {', '.join(READERS)}."
        )
    raise InputError(
        f"The format of {path} is not known from its name. Save it as one of: {', '.join(READERS)}."
    )
