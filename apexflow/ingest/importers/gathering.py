"""Brings the pieces of each run together, on disk, so that a log of any size takes little memory."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from apexflow.ingest.importers.importer import Importer

MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
"""What a record of another shape than its format's makes an importer raise."""


class Gathered(NamedTuple):
    importer: str
    id: str
    where: str
    files: set[int]
    pieces: list[Any]


class Gathering:
    def __init__(self) -> None:
        # With no name, SQLite keeps it in a temporary file that no other process can open.
        self.database = sqlite3.connect("")
        self.database.execute("CREATE TABLE pieces (importer, scope, id, starts, file, place, piece)")
        self._last = (-1, "")

    def add(self, importer: Importer, file: int, where: str, record: dict[str, Any]) -> None:
        rows = []
        for name, piece in importer.split(record):
            if name not in (None, "") or self._last[0] != file:
                self._last = (file, ("" if name is None else str(name)).encode(errors="replace").decode())
            scope = -1 if importer.across_files else file
            starts = bool(importer.starts and importer.starts(piece))
            run = (importer.name, scope, self._last[1])
            rows.append((*run, starts, file, pickle.dumps(where), pickle.dumps(piece)))
        self.database.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def __iter__(self) -> Iterator[Gathered]:
        self.database.execute("CREATE INDEX runs ON pieces (importer, scope, id)")
        rows = self.database.execute("SELECT * FROM pieces ORDER BY importer, scope, id, rowid")
        for (importer, _, name, _), group in groupby(_numbered(rows), lambda row: row[:4]):
            files, places, pieces = zip(*(row[4:] for row in group), strict=True)
            yield Gathered(importer, name, pickle.loads(places[0]), {*files}, [*map(pickle.loads, pieces)])

    def close(self) -> None:
        self.database.close()


def _numbered(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """With the number of runs started so far in place of `starts`."""
    started = 0
    for importer, scope, name, starts, *rest in rows:
        started += starts
        yield importer, scope, name, started, *rest
