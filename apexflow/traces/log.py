"""One log file as traces: mapped, checked, fingerprinted and redacted."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from apexflow.errors import InputError
from apexflow.files.json_rows import MAX_NESTING, unpack
from apexflow.files.names import fold
from apexflow.files.rows import Row, read_rows
from apexflow.traces import cells
from apexflow.traces.mapping import FieldMap, list_fields
from apexflow.traces.redaction import redact
from apexflow.traces.timestamps import day_first_in, read_timestamp
from apexflow.traces.trace import Trace
from apexflow.traces.transcript import read_transcript
from apexflow.values import digest, input_hash


class Log:
    def __init__(self, path: Path, field_map: FieldMap, format: str | None) -> None:
        self.path, self.field_map, self.format = path, field_map, format
        self._repeats: Counter[str] = Counter()
        self._readers: dict[str, Callable[[Any], Any]] = {
            "messages": lambda value: read_transcript(value) if _is_recorded(value) else {},
            "task": cells.read_text,
            "timestamp": self._timestamp,
            "actions": cells.read_lines,
            "lesson": cells.read_lines,
            "files": cells.read_files,
            "outcome": cells.read_outcome,
            "release": cells.read_release,
        }

    def rows(self) -> Iterator[Row]:
        return read_rows(self.path, self.field_map.hoped_for, self.format)

    def trace(self, row: Row) -> Trace:
        """Takes each of `rows` once, in order."""
        columns = self._columns(row, self.field_map.values(row))
        for column, value in self._columns(row, columns.pop("messages", {})).items():
            columns[column] = columns.get(column) or value
        if not (task := columns.get("task")):
            raise InputError(self._no_task(row))
        fingerprint = self._fingerprint(row, columns)
        columns |= {"id": columns.get("id") or fingerprint, "task": redact(task)}
        return Trace(**columns, input_hash=input_hash(task), fingerprint=fingerprint)

    def _columns(self, row: Row, values: dict[str, Any]) -> dict[str, Any]:
        columns = {}
        for column, value in values.items():
            read: Callable[[Any], Any] = self._readers.get(column, cells.read_redacted)
            try:
                columns[column] = read(value)
            except ValueError as error:
                form = " (2025-01-31T09:30:00+01:00 always works)" if column == "timestamp" else ""
                raise InputError(
                    f"{row.where}, field {self.field_map.fields(row)[column]!r}: "
                    f"{redact(repr(value)):.60} {error}. Correct it{form}, choose another field with "
                    f"--map {column}=FIELD, or leave the column out with --map {column}="
                ) from error
        return columns

    def _fingerprint(self, row: Row, columns: dict[str, Any]) -> str:
        """Stored, so it may never change. It covers unmapped fields, since runs may differ only there."""
        # A run with an id and something to show for it is the same run when its score arrives or changes.
        is_identified = columns.get("id") and any(map(columns.get, ("timestamp", "actions", "output")))
        score = self.field_map.fields(row).get("outcome") if is_identified else None
        content = digest(_content(row.fields, fold(score or "")))
        if columns.get("id"):
            return content
        # With no id, equal records are runs that went the same way, so each counts.
        self._repeats[content] += 1
        return digest(content, self._repeats[content])

    def _no_task(self, row: Row) -> str:
        fields = self.field_map.fields(row)
        field = fields.get("task") or fields.get("messages")
        cause = (
            f"the field {field!r} is missing or holds no request" if field else "no field is named as a task"
        )
        return (
            f"{row.where}: {cause}. Every trace needs a task: correct the record, or say where it is with "
            f"--map task=FIELD, or --map messages=FIELD for a chat. Its fields are: {list_fields(row)}."
        )

    def _timestamp(self, value: Any) -> datetime | None:
        text = cells.read_scalar(value)
        return read_timestamp(text, lambda: self._day_first) if text else None

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first_in(str(self.field_map.values(row).get("timestamp")) for row in self.rows())


def _is_recorded(value: Any) -> bool:
    return bool(cells.read_scalar(value) if isinstance(value, str) else value)


def _content(fields: dict[str, Any], left_out: str, prefix: str = "") -> dict[str, str]:
    """The record's values as text under dotted names, so that it is the same in every file format."""
    content: dict[str, str] = {}
    for key, value in fields.items():
        if (name := prefix + fold(key)) == left_out != "":
            continue
        if isinstance(value := unpack(value), dict) and prefix.count(".") < MAX_NESTING:
            content |= _content(value, left_out, f"{name}.")
        elif text := cells.read_text(value):
            # A table spells true as True or TRUE, and 1 as 1.0.
            is_respelled = re.fullmatch(r"(?i)true|false|-?\d+\.0", text)
            content[name] = text.lower().removesuffix(".0") if is_respelled else text
    return content
