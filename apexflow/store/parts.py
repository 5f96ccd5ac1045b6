"""A table as a folder of numbered parquet files, which are merged as they pile up.

`12-x.parquet` holds rows of number 12, and `12-x-5.parquet` those of 5 to 12. It replaces the files in that
range from the moment that it is there, so a merge that is killed loses and doubles nothing.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from apexflow.core.errors import InputError
from apexflow.store.duck import keep_files, literal
from apexflow.store.files import atomic, make_folder, reading, remove_unless_read, until_changed
from apexflow.store.listing import Listing

FORMAT_KEY, FORMAT_VERSION = b"apexflow.format", b"1"
GROUP_ROWS = 16_384
GROUP_BYTES = 32_000_000
"""Long rows close a row group early, so that memory does not depend on their length."""
FEWEST_MERGED = 4
FULL = 256_000_000
"""Bytes from which a file is not merged again, so that no merge is long or needs much free disk."""
NAME = re.compile(r"(\d+)-([0-9a-f]+)(?:-(\d+))?\.parquet")


class Part(NamedTuple):
    first: int
    last: int
    name: str

    @classmethod
    def at(cls, path: Path) -> "Part":
        if not (found := NAME.fullmatch(path.name)):
            raise InputError(f"{path} is not a name that apexflow gives. Rename the file, or move it away.")
        return cls(int(found[3] or found[1]), int(found[1]), path.name)

    @property
    def stem(self) -> str:
        """That of its last number's file, whatever has been merged."""
        return "-".join(self.name.removesuffix(".parquet").split("-")[:2])


class Parts:
    def __init__(self, folder: Path, schema: pa.Schema, number_column: str | None = None) -> None:
        """A merged file has each row's number in `number_column`."""
        self.folder, self.schema, self.listing = folder.absolute(), schema, Listing(folder.absolute())
        self._number_column = number_column

    def held(self) -> list[Part]:
        """Oldest first, and checked."""
        with reading(self.folder):
            self._check_listed()
            held, listed = self._on_disk()[0], self.listing.read()
            for path in (self.folder / part.name for part in held if part.name not in listed):
                self._schema_of(path)
                with self._naming(path):
                    _read_through(str(path))
        return held

    def last_merged(self) -> int:
        return max((part.last for part in self._on_disk()[0] if part.first < part.last), default=0)

    def rows(self, connection: duckdb.DuckDBPyConnection, last: int | None = None) -> duckdb.DuckDBPyRelation:
        """Up to the number `last`. A column that older files lack is null."""
        keep_files(connection, self.folder)
        parts = [part for part in self.held() if last is None or part.first <= last] if last != 0 else []
        empty = connection.from_arrow(self.schema.empty_table())
        if not parts:
            return empty
        patterns = [literal(self.folder / part.name) for part in parts]
        rows = connection.read_parquet(patterns, union_by_name=True, hive_partitioning=False)
        found = set(rows.columns)
        if last is not None and last < parts[-1].last and self._number_column in found:
            rows = rows.filter(f"coalesce({self._number_column}, 0) <= {last}")
        kinds = zip(empty.columns, empty.types, strict=True)
        lacking = [f'NULL::{kind} AS "{name}"' for name, kind in kinds if name not in found]
        return rows.project(", ".join(["*", *lacking])) if lacking else rows

    def table(self, name: str, schema: pa.Schema) -> pa.Table:
        """A small file that is kept beside the numbered ones. Empty until it is written."""
        self._check_listed()
        with self._naming(path := self.folder / name):
            return pq.ParquetFile(path).read().cast(schema) if path.exists() else schema.empty_table()

    @contextmanager
    def writing(self, patience: float = -1) -> Iterator[None]:
        make_folder(self.folder)
        with FileLock(self.folder / ".lock", timeout=patience):
            for abandoned in self.folder.glob(".*.draft"):
                abandoned.unlink()
            yield

    def write(self, name: str, groups: Iterable[pa.Table], schema: pa.Schema | None = None) -> int:
        """Only inside `writing`, as is `rewrite`. Returns the number of rows."""
        with self.listing.replacing(name) as path:
            return write_groups(path, groups, schema or self.schema)

    def rewrite(self, change: Callable[[pa.Table], pa.Table], columns: list[str]) -> None:
        """Each file that `change` would change, going by these columns. Files keep their names.

        Replaced files and old ones go first, so that being cut off brings no earlier row back.
        """
        for part in (*self._on_disk()[1], *self.held()):
            if any(not change(group).equals(group) for group in self._groups(part, columns)):
                self.write(
                    part.name, map(change, self._groups(part)), pq.read_schema(self.folder / part.name)
                )

    def merge(self, last: float = math.inf, kept: Collection[str] = ()) -> None:
        """Of the numbers up to `last`. Files named in `kept` stay on disk, though they are replaced.

        It is left for next time if another process is writing, or the disk is full or read-only.
        """
        if not self.folder.exists():
            return
        with suppress(OSError), self.writing(patience=0):
            self._check_listed()
            for parts in self._worth_merging([part for part in self._on_disk()[0] if part.last <= last]):
                self._merge(parts)
            held, listed = self.held(), self.listing.read()
            replaced = [part.name for part in self._on_disk()[1] if part.last <= last]
            self.listing.update([part.name for part in held if not listed.get(part.name)], replaced)
            remove_unless_read(self.folder, [name for name in replaced if name not in kept])

    def _merge(self, parts: Sequence[Part]) -> None:
        schemas = (self._schema_of(self.folder / part.name) for part in parts)
        numbers = pa.schema({self._number_column: pa.int64()} if self._number_column else {})
        schema = reduce(lambda so_far, each: pa.unify_schemas([so_far, each]), schemas, self.schema)
        groups = (self._numbered(group, part) for part in parts for group in self._groups(part))
        name = f"{parts[-1].stem}-{parts[0].first}.parquet"
        self.write(name, _joined(groups), pa.unify_schemas([schema, numbers]))

    def _groups(self, part: Part, columns: list[str] | None = None) -> Iterator[pa.Table]:
        with self._naming(self.folder / part.name):
            yield from read_groups(self.folder / part.name, columns)

    def _on_disk(self) -> tuple[list[Part], list[Part]]:
        """Those that count, and those that a merged file has replaced."""
        found = map(Part.at, self.folder.glob("[0-9]*.parquet"))
        held: list[Part] = []
        replaced: list[Part] = []
        for part in sorted(found, key=lambda part: (part.first, -part.last, part.name)):
            is_inside = held and part.last <= held[-1].last and held[-1].first < held[-1].last
            (replaced if is_inside else held).append(part)
        return held, replaced

    def _worth_merging(self, held: Sequence[Part]) -> Iterator[list[Part]]:
        """From the first number that is no larger than all after it, so that a row is written again only
        about as often as the table doubles."""
        numbers = [[*same] for _, same in groupby(held, lambda part: part.last)]
        sized = [(sum((self.folder / part.name).stat().st_size for part in same), same) for same in numbers]
        for is_full, group in groupby(sized, lambda each: each[0] >= FULL):
            run = [] if is_full else [*group]
            after = sum(size for size, _ in run)
            for at, (size, _) in enumerate(run[: 1 - FEWEST_MERGED]):
                if size <= (after := after - size):
                    yield [part for _, same in run[at:] for part in same]
                    break

    def _numbered(self, group: pa.Table, part: Part) -> pa.Table:
        if not self._number_column or self._number_column in group.column_names:
            return group
        return group.append_column(self._number_column, pa.repeat(part.last, len(group)))

    def _check_listed(self) -> None:
        if wrong := self.listing.first_wrong():
            self._schema_of(wrong)  # It may be of a later format.
            raise self.listing.lost(wrong)

    @contextmanager
    def _naming(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self.listing.lost(path) from error

    def _schema_of(self, path: Path) -> pa.Schema:
        with self._naming(path):
            schema = pq.read_schema(path)
        if (version := (schema.metadata or {}).get(FORMAT_KEY, b"unknown")) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version.decode(errors='replace')}, and this apexflow reads "
                f"version {FORMAT_VERSION.decode()}. Upgrade apexflow, or restore the file from a backup."
            )
        if schema.names[:1] != self.schema.names[:1]:
            raise self.listing.lost(path)
        return schema


@until_changed
def _read_through(path: str) -> None:
    for group in read_groups(Path(path)):
        group.validate(full=True)


def read_groups(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, columns, use_threads=False)


def write_groups(path: Path, groups: Iterable[pa.Table], schema: pa.Schema, *, scratch: bool = False) -> int:
    """Returns the number of rows. A column that a group lacks is null."""
    written, compression = 0, "lz4" if scratch else "zstd"
    with (
        atomic(path, durable=not scratch) as draft,
        pq.ParquetWriter(draft, schema, compression=compression, write_page_checksum=True) as writer,
    ):
        for group in filter(len, groups):
            whole = pa.concat_tables([schema.empty_table(), group], promote_options="permissive")
            writer.write_table(whole.cast(schema), row_group_size=GROUP_ROWS)
            written += group.num_rows
    return written


def _joined(groups: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small row groups would be as slow to read as small files."""
    waiting: list[pa.Table] = []
    rows = size = 0
    for group in groups:
        rows, size = rows + len(group), size + group.get_total_buffer_size()
        if waiting and (rows > GROUP_ROWS or size > GROUP_BYTES):
            yield pa.concat_tables(waiting, promote_options="permissive")
            waiting, rows, size = [], len(group), group.get_total_buffer_size()
        waiting.append(group)
    if waiting:
        yield pa.concat_tables(waiting, promote_options="permissive")
