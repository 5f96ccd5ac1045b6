"""Rows of logs that could not be read, with the reasons: redacted, as JSON Lines. Old ones make room."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from apexflow.core.errors import InputError
from apexflow.core.trace import key_of
from apexflow.store.files import atomic, make_folder, newest_lines


class SetAside(NamedTuple):
    place: str
    reason: str
    record: str

    @property
    def key(self) -> int:
        return key_of("aside", self.record)


class AsideFile:
    def __init__(self, data: Path) -> None:
        self.path = data / "aside" / "rows.jsonl"

    def __iter__(self) -> Iterator[SetAside]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from self._rows(file)

    def add(self, rows: Iterable[SetAside], barred: Collection[int]) -> None:
        """A row that is held already, or was forgotten, is not added."""
        with self._rewriting() as write:
            held = set()
            for row in self._rows(newest_lines(self.path)):
                held.add(key_of(row.place, row.record))
                write(row)
            for row in rows:
                if row.key not in barred and key_of(row.place, row.record) not in held:
                    write(row)

    def remove(self, keys: Collection[int]) -> None:
        with self._rewriting() as write:
            for row in self:
                if row.key not in keys:
                    write(row)

    def _rows(self, lines: Iterable[bytes]) -> Iterator[SetAside]:
        try:
            yield from (SetAside(**json.loads(line)) for line in lines if line.strip())
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{self.path} is damaged. Restore it, or delete it to lose only the rows that were set aside."
            ) from error

    @contextmanager
    def _rewriting(self) -> Iterator[Callable[[SetAside], object]]:
        make_folder(self.path.parent)
        with (
            FileLock(self.path.with_name(".lock")),
            atomic(self.path) as draft,
            draft.open("w", encoding="utf-8") as file,
        ):
            yield lambda row: file.write(json.dumps(row._asdict(), ensure_ascii=False) + "\n")
