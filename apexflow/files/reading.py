"""What every reader of a file format is given, and what it yields."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Wanted:
    columns: Collection[str] = ()
    """The names hoped for. They tell a header from a title, and the table meant from the others."""
    table: str | None = None
    """A sheet or a table, by name."""
    is_record: Callable[[dict[str, Any]], bool] = lambda document: False
    """Whether a JSON document is one record, and not a wrapper around many."""
    answers: Collection[str] = ()
    """The columns in which a workbook's cells keep their format, since a reply is compared with them.
    No others do: a task or a run that is read again is known by its text."""


class Bad(NamedTuple):
    """In place of a record that cannot be read, when those after it still can."""

    reason: str
    content: Any
    is_total: bool = False
    columns: Sequence[str] = ()
    """The header, where `content` is the cells of a row that does not fit it."""


Records = Iterator[tuple[str, Any]]
"""Each record's place in the file, and the record."""
Reader = Callable[[Path, Wanted], Records]
