"""What only a whole file, or the user's --map, can tell of a record that is one message."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from apexflow.core.settings.traces import TraceSettings
from apexflow.files.names import fold
from apexflow.files.rows import Row, pick
from apexflow.ingest.columns import BadRowError, ColumnReader
from apexflow.ingest.importers.messages import CONVERSATION, TIME
from apexflow.ingest.mapping import USUAL_FIELDS, FieldMap, list_fields
from apexflow.ingest.timestamps import day_first_in

TIME_FIELDS = tuple(map(fold, ("timestamp", *USUAL_FIELDS["timestamp"], "sent_at")))
_ABSENT = object()


class MessageRows:
    def __init__(
        self, field_map: FieldMap, scoring: TraceSettings, file: str, rows: Callable[[], Iterator[Row]]
    ) -> None:
        """`rows` reads the file again, in case its dates have to be compared."""
        self.given, self.file, self.rows = field_map.given, file, rows
        self.reader = ColumnReader(scoring, lambda: self._day_first)

    def completed(self, row: Row) -> dict[str, Any]:
        """The record with its time in ISO 8601, and with its conversation if --map names that."""
        field, logged = self._time(row)
        moment = self.reader.read(row.where, {"timestamp": logged}, {"timestamp": field})["timestamp"]
        time = moment and moment.isoformat()
        return row.fields | ({field: time} if field else {}) | {TIME: time} | self._conversation(row)

    def _conversation(self, row: Row) -> dict[str, Any]:
        if (field := self.given.get("id")) is None:
            return {}
        if (name := pick(row.fields, field, _ABSENT) if field else self.file) is _ABSENT:
            raise BadRowError(f"it has no field {field!r} for --map id=. Its fields are: {list_fields(row)}.")
        return {CONVERSATION: name}

    def _time(self, row: Row) -> tuple[str, Any]:
        if (field := self.given.get("timestamp")) is not None:
            return field, pick(row.fields, field) if field else None
        filled = {fold(name): (name, value) for name, value in row.fields.items() if value}
        return next((filled[name] for name in TIME_FIELDS if name in filled), ("", None))

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first_in(str(self._time(row)[1]) for row in self.rows())
