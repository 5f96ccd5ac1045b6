"""Records in JSON Lines, or in one JSON document."""

import ast
import json
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from apexflow.errors import InputError
from apexflow.files.names import count_known
from apexflow.files.text import ENCODING, MAX_RECORD, read_lines

MAX_NESTING = 100
MAX_DOCUMENT_BYTES = 500_000_000
MAX_PYTHON_CELL = 2_000_000
"""Characters. Python's parser takes hundreds of bytes for each item."""


def read_json_lines(path: Path, columns: Collection[str]) -> Iterator[tuple[str, Any]]:
    first = next(filter(None, map(str.strip, read_lines(path))), "")
    return _document(path, columns) if first.startswith("[") else _lines(path)


def read_json(path: Path, columns: Collection[str]) -> Iterator[tuple[str, Any]]:
    return _lines(path) if _holds_json_lines(path) else _document(path, columns)


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(path), 1):
        # Files that were joined end to end keep a byte-order mark at the start of each.
        if text := line.lstrip("\ufeff").strip():
            yield f"line {number}", parse_json(text, f"{path.name}, line {number}")


def _document(path: Path, columns: Collection[str]) -> Iterator[tuple[str, Any]]:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path.name}: one JSON document may have at most {MAX_DOCUMENT_BYTES // 10**6} MB. "
            "Save it as JSON Lines, one record a line, which may be of any size."
        )
    document = parse_json(path.read_text(encoding=ENCODING).rstrip() or "[]", path.name)
    if isinstance(document, dict):
        records = _transposed(document) if count_known(document, columns) else []
        return _numbered(records) if records else _records_in(document, columns, path.name)
    return _numbered(document if isinstance(document, list) else [document])


def parse_json(text: str, where: str) -> Any:
    too_deep = f"{where}: the JSON is nested more than {MAX_NESTING} levels deep. Flatten it or take it out."
    try:
        value = json.loads(text, strict=False)
    except RecursionError:
        raise InputError(too_deep) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise InputError(
            f"{where}: this is not valid JSON ({error.msg}: {place}). Correct it: JSON has no comments, "
            "code fences, single quotes or commas before a closing bracket."
        ) from error
    except ValueError as error:
        raise InputError(f"{where}: a number is too long to read. Put it in quotes.") from error
    if text.count("[") + text.count("{") > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise InputError(too_deep)
    return value


def unpack(value: Any) -> Any:
    """The list or object that a cell holds as JSON or Python text. Any other value is returned as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return parse_json(value, "")
        except InputError:
            return _python_literal(value)
    return value


def _python_literal(text: str) -> Any:
    """pandas saves a list or a dict in a CSV cell as Python prints it."""
    if text.endswith(("]", "}")) and len(text) <= MAX_PYTHON_CELL:
        not_literal = suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with not_literal, warnings.catch_warnings(action="ignore"):
            # NumPy prints ['a' 'b'], which Python reads as ['ab']. Printing it again shows the difference.
            if repr(value := ast.literal_eval(text)) == text:
                return parse_json(json.dumps(value), "")
    return text


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _holds_json_lines(path: Path) -> bool:
    """Whether the first line is a whole object, with more to follow."""
    with path.open(encoding=ENCODING) as file:
        lines = filter(None, map(str.strip, iter(lambda: file.readline(MAX_RECORD), "")))
        return isinstance(unpack(next(lines, "")), dict) and next(lines, None) is not None


def _transposed(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The records of a table that was saved column by column, as pandas does by default. Otherwise none."""
    cells = list(document.values())
    if all(isinstance(column, dict) and all(map(str.isdecimal, column)) for column in cells):
        numbers = dict.fromkeys(number for column in cells for number in column)
        return [{name: column.get(number) for name, column in document.items()} for number in numbers]
    is_table = all(isinstance(column, list) and len(column) == len(cells[0]) for column in cells)
    # Lists of nothing but objects are a chat, or records in a wrapper.
    if is_table and not all(isinstance(cell, dict) for column in cells for cell in column):
        return [dict(zip(document, row, strict=True)) for row in zip(*cells, strict=True)]
    return []


def _records_in(document: dict[str, Any], columns: Collection[str], name: str) -> Iterator[tuple[str, Any]]:
    """An object is a wrapper around one list of records, or records keyed by id, or itself a record."""
    known = count_known(document, columns)
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    best = max([known, *(count_known(records[0], columns) for records in lists.values())])
    likely = [key for key, records in lists.items() if count_known(records[0], columns) == best]
    if len(likely) > 1:
        raise InputError(f"{name} holds several lists ({', '.join(likely)}). Save each in a file of its own.")
    if likely:
        yield from _numbered(lists[likely[0]])
    elif not known and all(isinstance(value, dict) for value in document.values()):
        for key, record in document.items():
            yield f"key {key!r}", record if count_known(record, ["id"]) else {"id": key, **record}
    else:
        yield "record 1", document


def _numbered(records: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"record {number}", record) for number, record in enumerate(records, 1))
