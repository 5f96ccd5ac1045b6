"""The records of a data file, whatever its format, each with the place that an error should name."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.files.csv_rows import read_csv
from apexflow.files.excel_rows import read_excel
from apexflow.files.json_rows import read_json, read_json_lines
from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.packed import unpacked
from apexflow.files.parquet_rows import read_parquet
from apexflow.files.reading import Bad, Reader, Wanted
from apexflow.files.sqlite_rows import read_sqlite

READERS: dict[str, Reader] = {
    **dict.fromkeys(("csv", "tsv"), read_csv),
    "json": read_json,
    **dict.fromkeys(("jsonl", "ndjson"), read_json_lines),
    "parquet": read_parquet,
    **dict.fromkeys(("xlsx", "xlsm"), read_excel),
    **dict.fromkeys(("sqlite", "sqlite3", "db"), read_sqlite),
}
OPENINGS = {b"SQLite format 3": "sqlite", b"PAR1": "parquet", b"{": "json", b"[": "json"}


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    fields: dict[str, Any]
    """JSON values, under the names that the file gives them. Every cell of a spreadsheet is text."""


def unrotated(name: str) -> str:
    """A rotated log has a number or a date after its name, as in app.jsonl.1.gz."""
    return re.sub(r"[.-]\d[\d_-]{0,20}(\.gz|\.zstd?)?$", "", name)


def rotation(name: str) -> tuple[str, int]:
    """The date after a rotated log's name, or else its number, which grows with its age."""
    digits = re.sub(r"\D", "", name.removeprefix(unrotated(name)))
    return (digits, 0) if len(digits) >= len("260131") else ("", int(digits or 0))


def format_of(path: Path) -> str:
    return Path(re.sub(r"\.(gz|zstd?)$", "", unrotated(path.name.lower()))).suffix.removeprefix(".")


def read_rows(path: Path, columns: Collection[str] = (), answers: Collection[str] = ()) -> Iterator[Row]:
    """Stops at the first bad row. `columns` are the names hoped for, which tell a header from a title."""
    for where, record in read_records(path, Wanted(columns, answers=answers), format=None):
        if not isinstance(record, Bad):
            yield Row(where, record)
        elif record.is_total:
            say(f"{where} is left out: {record.reason}")
        else:
            raise InputError(f"{where}: {record.reason}")


def read_records(
    path: Path, wanted: Wanted, format: str | None
) -> Iterator[tuple[str, dict[str, Any] | Bad]]:
    """Passes over empty rows, and goes on after bad ones."""
    try:
        with unpacked(path) as plain:
            name = path.name
            for place, record in _reader(plain, format)(plain, wanted):
                if checked := _checked(record):
                    yield f"{name}, {place}", checked
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the file.") from error


def _checked(record: Any) -> dict[str, Any] | Bad | None:
    if record is None or isinstance(record, Bad):
        return record
    if (
        isinstance(record, list)
        and record
        and all(isinstance(each, dict) and "role" in each for each in record)
    ):
        return {"messages": record}
    if not isinstance(record, dict):
        return Bad('a record must be an object, such as {"input": "..."}. Correct it or take it out.', record)
    # pandas marks an empty cell with NaN.
    fields = {name: None if type(v) is float and math.isnan(v) else v for name, v in record.items()}
    return fields if any(value not in (None, "") for value in fields.values()) else None


def pick(fields: Mapping[str, Any], path: str, default: Any = None) -> Any:
    """The value at a dotted path, in any letter case. A number indexes a list, and -1 is its last item."""
    if path in fields:
        return fields[path]
    return _descend(fields, path.split("."), default)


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
    if reader := READERS.get((format or format_of(path)).lower()):
        return reader
    if format:
        raise InputError(
            f"{format!r} is not a format that apexflow reads. Choose from: {', '.join(READERS)}."
        )
    with path.open("rb") as file:
        start = file.read(100).removeprefix(b"\xef\xbb\xbf").lstrip()
    if known := [name for opening, name in OPENINGS.items() if start.startswith(opening)]:
        return READERS[known[0]]
    raise InputError(
        f"The format of {path.name} is not known from its name. Save it as one of: {', '.join(READERS)}."
    )
