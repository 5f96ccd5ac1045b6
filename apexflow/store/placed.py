"""Every task that a run has had, with the earliest split that it was in, whatever the files say now."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from apexflow.core.errors import InputError
from apexflow.store.files import note_written, was_written
from apexflow.store.parts import FORMAT_KEY, FORMAT_VERSION, write_groups


class Placed(NamedTuple):
    hash: str
    identity: str
    split: str
    domain: str
    text: str
    """Redacted. By this the task is known after an edit."""
    answer: str
    """A hash."""


SCHEMA = pa.schema(dict.fromkeys(Placed._fields, pa.string()), metadata={FORMAT_KEY: FORMAT_VERSION})


class PlacedTasks:
    def __init__(self, data: Path) -> None:
        self.path = data / "splits.parquet"

    def read(self) -> list[Placed]:
        if not was_written(self.path, "a task that the search has seen may end up in the exam"):
            return []
        try:
            table = pq.ParquetFile(self.path, page_checksum_verification=True).read()
            columns = table.cast(SCHEMA).to_pydict()
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{self.path} is damaged. Restore it from a backup.") from error
        return list(map(Placed._make, zip(*columns.values(), strict=True)))

    def write(self, rows: Iterable[Placed]) -> None:
        write_groups(self.path, [pa.Table.from_pylist([row._asdict() for row in rows], SCHEMA)], SCHEMA)
        note_written(self.path)

    def forget(self, texts: Collection[str], quotes: Callable[[str], bool]) -> None:
        """The hashes stay, so that such a task still never goes into the exam."""
        if rows := self.read():
            self.write(
                row._replace(text="") if row.text in texts or quotes(row.text) else row for row in rows
            )
