"""What only a whole file, or the user's --map, can tell of a record that is one message."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from dateutil import parser

from apexflow.core.settings.traces import TraceSettings
from apexflow.files.names import fold
from apexflow.files.rows import Row, pick
from apexflow.ingest.columns import BadRowError, ColumnReader
from apexflow.ingest.importers.gathering import MISSHAPEN
from apexflow.ingest.importers.messages import BACKWARDS, CONVERSATION, PLACE, TIME, split
from apexflow.ingest.mapping import USUAL_FIELDS, FieldMap, list_fields
from apexflow.ingest.timestamps import day_first_in

TIME_FIELDS = tuple(map(fold, ("timestamp", *USUAL_FIELDS["timestamp"], "sent_at")))
TURN_FIELDS = (
    *("turn", "turnindex", "turnnumber", "messageindex", "messagenumber", "sequence", "seq", "position"),
)
NUMBER = re.compile(r"\d{1,15}(\.0)?")
LOOKED_AT = 1000
_ABSENT = object()


class MessageRows:
    def __init__(
        self, field_map: FieldMap, scoring: TraceSettings, file: str, rows: Callable[[], Iterator[Row]]
    ) -> None:
        """`rows` reads the file again, in case its dates have to be compared."""
        self.given, self.file, self.rows = field_map.given, file, rows
        self.reader = ColumnReader(scoring, lambda: self._day_first)

    def completed(self, row: Row) -> dict[str, Any]:
        """The record with its time in ISO 8601, its order, and its conversation if --map names that."""
        return self._timed(row) | {PLACE: _place(row), BACKWARDS: self._is_backwards}

    def _timed(self, row: Row) -> dict[str, Any]:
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
    def _is_backwards(self) -> bool:
        """Whether the conversations at the start of the file mostly have their newest message first."""
        latest: dict[str, str] = {}
        lead = 0
        for row in islice(self.rows(), LOOKED_AT):
            with suppress(BadRowError, *MISSHAPEN):
                [(name, fields)] = split(self._timed(row))
                if name and (time := fields[TIME]):
                    before, latest[str(name)] = latest.get(str(name), time), time
                    lead += (time < before) - (time > before)
        return lead > 0

    @cached_property
    def _day_first(self) -> bool | None:
        return day_first_in(str(self._time(row)[1]) for row in self.rows())


def _place(row: Row) -> list[float]:
    """For messages with the same timestamp, or none: a time beside a date, and a turn's number."""
    fields = {fold(name): str(value) for name, value in row.fields.items()}
    place: list[float] = []
    if "date" in fields and ":" in fields.get("time", ""):
        with suppress(ValueError, OverflowError):
            clock = parser.parse(fields["time"], ignoretz=True)
            place += (clock.hour, clock.minute, clock.second, clock.microsecond)
    return place + [float(fields[name]) for name in TURN_FIELDS if NUMBER.fullmatch(fields.get(name, ""))]
