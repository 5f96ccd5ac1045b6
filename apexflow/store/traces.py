"""A workspace's traces: one immutable parquet file for each addition, and one row for each id."""

import glob
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from apexflow.errors import InputError
from apexflow.store.duck import connect
from apexflow.store.files import atomic
from apexflow.traces.trace import FAILURE_BELOW, Trace
from apexflow.values import Value

FORMAT_KEY, FORMAT_VERSION = b"apexflow.format", b"1"
GROUP_ROWS = 16_384
GROUP_CHARACTERS = 32_000_000
"""Long traces close a row group early, so that memory does not depend on their length."""

_TYPES = {
    "timestamp": pa.timestamp("us", tz="UTC"),
    "files": pa.list_(pa.string()),
    "outcome": pa.float64(),
    "release": pa.int64(),
}
SCHEMA = pa.schema(
    [(name, _TYPES.get(name, pa.string())) for name in Trace.model_fields],
    metadata={FORMAT_KEY: FORMAT_VERSION},
)


class Counts(Value):
    traces: int
    failures: int


class TraceTable:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, traces: Iterable[Trace]) -> int:
        """Stores the new ones, and returns how many. If `traces` raises, none is stored.

        A trace is known by its fingerprint, or by its id if it has none. A new one whose id is taken
        is stored as "id~fingerprint".
        """
        stream = iter(traces)
        if (first := next(stream, None)) is None:
            return 0
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            for abandoned in self.folder.glob(".*.draft"):
                abandoned.unlink()
            return self._write(self._unseen(chain([first], stream)))

    def pin(self) -> tuple[str, ...]:
        """The files held now, oldest first. They give the same traces whatever is added later."""
        return tuple(sorted(path.name for path in self.folder.glob("[0-9]*.parquet")))

    def attach(self, connection: duckdb.DuckDBPyConnection, pinned: Sequence[str] | None = None) -> None:
        """Creates the view `traces`."""
        if paths := self._paths(pinned):
            patterns = [glob.escape(str(path)) for path in paths]
            rows = connection.read_parquet(patterns, union_by_name=True, hive_partitioning=False)
        else:
            rows = connection.from_arrow(SCHEMA.empty_table())
        rows.create_view("traces")

    def fetch(self, ids: Sequence[str], pinned: Sequence[str] | None = None) -> list[Trace]:
        """The traces with these ids, in the order given. An id that is not held is left out."""
        wanted = pa.array(ids, pa.string())
        found = {row["id"]: Trace(**row) for path in self._paths(pinned) for row in _rows_with(path, wanted)}
        return [found[trace_id] for trace_id in ids if trace_id in found]

    def count(self, pinned: Sequence[str] | None = None) -> Counts:
        with connect() as connection:
            self.attach(connection, pinned)
            query = "SELECT count(*), count(*) FILTER (outcome < ?) FROM traces"
            [(traces, failures)] = connection.execute(query, [FAILURE_BELOW]).fetchall()
        return Counts(traces=traces, failures=failures)

    def _paths(self, pinned: Sequence[str] | None) -> list[Path]:
        paths = [self.folder.absolute() / name for name in (self.pin() if pinned is None else pinned)]
        for path in paths:
            _check_format(path)
        return paths

    def _unseen(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        ids, fingerprints = self._held("id"), self._held("fingerprint")
        for trace in traces:
            if trace.fingerprint in fingerprints if trace.fingerprint else trace.id in ids:
                continue
            if trace.id in ids:
                trace = trace.model_copy(update={"id": f"{trace.id}~{trace.fingerprint}"})
            ids.add(trace.id)
            fingerprints.add(trace.fingerprint)
            yield trace

    def _held(self, column: str) -> set[str | None]:
        with connect() as connection:
            self.attach(connection)
            return set(connection.table("traces").select(column).to_arrow_table()[column].to_pylist())

    def _write(self, traces: Iterator[Trace]) -> int:
        if (first := next(traces, None)) is None:
            return 0
        number = max((int(name.partition("-")[0]) for name in self.pin()), default=0) + 1
        # The random part keeps a name from ever meaning two contents, since pins serve as cache keys.
        path = self.folder / f"{number:08}-{uuid.uuid4().hex[:12]}.parquet"
        written = 0
        with atomic(path) as draft, pq.ParquetWriter(draft, SCHEMA, compression="zstd") as writer:
            for group in _groups(chain([first], traces)):
                writer.write_table(group, row_group_size=GROUP_ROWS)
                written += group.num_rows
        return written


def _groups(traces: Iterable[Trace]) -> Iterator[pa.Table]:
    rows, characters = [], 0
    for trace in traces:
        rows.append(vars(trace))
        characters += sum(len(value) for value in rows[-1].values() if isinstance(value, str))
        if len(rows) == GROUP_ROWS or characters >= GROUP_CHARACTERS:
            yield pa.Table.from_pylist(rows, SCHEMA)
            rows, characters = [], 0
    if rows:
        yield pa.Table.from_pylist(rows, SCHEMA)


def _rows_with(path: Path, ids: pa.Array) -> Iterator[dict[str, Any]]:
    """Reads the wide columns of only those row groups that hold one of the ids, and one group at a time."""
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            wanted = pc.is_in(file.read_row_group(group, ["id"])["id"], ids)
            if pc.any(wanted).as_py():
                yield from file.read_row_group(group).filter(wanted).to_pylist()


def _check_format(path: Path) -> None:
    try:
        version = (pq.read_metadata(path).metadata or {}).get(FORMAT_KEY, b"unknown")
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"The stored traces in {path} cannot be read ({error}). "
            "Restore the file, or remove it and ingest its logs again."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version.decode()}, and this apexflow reads version "
            f"{FORMAT_VERSION.decode()}. Upgrade apexflow, or move the file away if it is not apexflow's."
        )
