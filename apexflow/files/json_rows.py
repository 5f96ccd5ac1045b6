"""Records in JSON Lines, or in a JSON document."""

from collections.abc import Collection, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.files.json_values import parse_json, stream_json
from apexflow.files.json_values import unpack as unpack
from apexflow.files.names import count_known
from apexflow.files.reading import Bad, Records, Wanted
from apexflow.files.text import MAX_RECORD, NOT_UTF8, has_bad_bytes, open_text, read_lines


def read_json_lines(path: Path, wanted: Wanted) -> Records:
    """Under this suffix people also save an array, or objects spread over several lines."""
    first = next(filter(None, map(str.strip, read_lines(path))), "")
    is_document = first == "{" or (first.startswith("[") and not _holds_json_lines(path))
    return _document(path, wanted) if is_document else _lines(path)


def read_json(path: Path, wanted: Wanted) -> Records:
    return _lines(path) if _holds_json_lines(path) else _document(path, wanted)


def _lines(path: Path) -> Records:
    for number, line in enumerate(read_lines(path), 1):
        # Files that were joined end to end keep a byte-order mark at the start of each.
        if text := line.lstrip("\ufeff").strip():
            try:
                record = Bad(NOT_UTF8, text) if has_bad_bytes(text) else parse_json(text)
            except ValueError as error:
                record = Bad(str(error), text)
            yield f"line {number}", record


def _document(path: Path, wanted: Wanted) -> Records:
    values = stream_json(path)
    start = list(islice(values, 2))
    document, in_array = start[0] if len(start) == 1 else (None, True)
    if in_array or not isinstance(document, dict) or wanted.is_record(document):
        return _numbered(value for value, _ in chain(start, values))
    records = _transposed(document) if count_known(document, wanted.columns) else []
    return _numbered(records) if records else _records_in(document, wanted.columns, path.name)


def _holds_json_lines(path: Path) -> bool:
    """Whether the first line is a whole value, with more to follow."""
    with open_text(path) as file:
        first, *more = [
            *islice(filter(None, map(str.strip, iter(lambda: file.readline(MAX_RECORD), ""))), 2)
        ] or [""]
    return bool(more) and first.endswith(("}", "]")) and not isinstance(unpack(first), str)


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


def _records_in(document: dict[str, Any], columns: Collection[str], name: str) -> Records:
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
            yield (f"key {key!r}", record if count_known(record, ["id"]) else {"id": key, **record})
    else:
        yield "record 1", document


def _numbered(records: Iterable[Any]) -> Records:
    return ((f"record {number}", record) for number, record in enumerate(records, 1))
