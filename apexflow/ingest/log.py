"""A file with one record for each run, as traces."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from apexflow.core.settings.traces import TraceSettings
from apexflow.core.trace import LateScore, Logged, key_of
from apexflow.files import cells
from apexflow.files.json_values import MAX_NESTING, unpack
from apexflow.files.names import fold
from apexflow.files.rows import Row
from apexflow.ingest.columns import BadRowError, ColumnReader, logged_from, score_in
from apexflow.ingest.mapping import FieldMap, list_fields
from apexflow.ingest.timestamps import day_first_in

NAMED_BY = ("id", "task", "timestamp", "actions", "output")
DESCRIBED_BY = (*NAMED_BY, "task_id", "domain", "source", "release")
"""With no id, these tell a run: not its score, nor the fields that feed no column, which people edit."""
_RESPELLED = re.compile(r"(?i)true|false|-?\d+\.0")


class Log:
    def __init__(
        self, field_map: FieldMap, scoring: TraceSettings, rows: Callable[[], Iterator[Row]]
    ) -> None:
        """`rows` reads the file again, in case its dates have to be compared."""
        self.field_map, self.rows = field_map, rows
        self.reader = ColumnReader(scoring, lambda: self._day_first)
        self._repeats: dict[int, int] = {}

    def read(self, row: Row) -> Logged | tuple[str, LateScore]:
        """A trace, or the id and the score of one logged before. Takes each row once, in order."""
        columns = self.reader.read(row.where, self.field_map.values(row), self.field_map.fields(row))
        if not columns.get("task"):
            if score := score_in(columns):
                return columns["id"], score
            raise BadRowError(self.no_task(row))
        # Keys are stored, so how they are made may never change.
        record = self._numbered(key_of(*sorted(_content(row.fields).values())))
        if columns.get("id"):
            return logged_from(columns, record, key_of(*map(columns.get, NAMED_BY)), firm=True)
        run = self._numbered(key_of(*map(columns.get, DESCRIBED_BY)))
        return logged_from(columns, record, run, firm=bool(columns.get("timestamp")))

    def no_task(self, row: Row) -> str:
        fields = self.field_map.fields(row)
        field = fields.get("task") or fields.get("messages")
        cause = (
            f"the field {field!r} is missing or holds no request" if field else "no field is named as a task"
        )
        return (
            f"{cause}. Every trace needs a task: correct the record, or say where it is with "
            f"--map task=FIELD, or --map messages=FIELD for a chat. Its fields are: {list_fields(row)}."
        )

    def _numbered(self, key: int) -> int:
        """Equal records are runs that went the same way, so each has a key of its own."""
        self._repeats[key] = before = self._repeats.get(key, -1) + 1
        return key_of(key, before) if before else key

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first_in(str(self.field_map.values(row).get("timestamp")) for row in self.rows())


def _content(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """The record's values as text under dotted names, so that it is the same in every file format."""
    content: dict[str, str] = {}
    for key, value in fields.items():
        name = prefix + fold(key)
        if isinstance(value := unpack(value), dict) and prefix.count(".") < MAX_NESTING:
            content |= _content(value, f"{name}.")
        elif text := cells.read_text(value):
            # A table spells true as True or TRUE, and 1 as 1.0.
            content[name] = (
                f"{name}={text.lower().removesuffix('.0') if _RESPELLED.fullmatch(text) else text}"
            )
    return content
