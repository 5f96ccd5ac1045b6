"""Every scored run: one parquet file for each stage of a tick."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from apexflow.store.files import atomic
from apexflow.store.store import Store
from apexflow.store.trace_files import FORMAT_KEY, FORMAT_VERSION

_TYPES = {"tick": pa.int64(), "seed": pa.int64(), "score": pa.float64()}
COLUMNS = ("tick", "stage", "profile", "domain", "split", "task_id", "seed", "score", "output", "error")
SCHEMA = pa.schema(
    [(name, _TYPES.get(name, pa.string())) for name in COLUMNS], metadata={FORMAT_KEY: FORMAT_VERSION}
)


def write_evaluations(store: Store, name: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Returns the file's name and hash. A stage that is run again replaces its own file."""
    if not rows:
        return {}
    with atomic(_path(store, name)) as draft:
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), draft, compression="zstd")
    return {name: hash_of(store, name) or ""}


def hash_of(store: Store, name: str) -> str | None:
    path = _path(store, name)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24] if path.is_file() else None


def evaluation_files(store: Store) -> list[Path]:
    return sorted((store.folder / "evaluations").glob("*.parquet"))


def splits_run(store: Store) -> set[tuple[str, str, str]]:
    """The domain, id and split of every task that was run."""
    tables = (pq.ParquetFile(path).read(["domain", "task_id", "split"]) for path in evaluation_files(store))
    return {row for table in tables for row in zip(*table.to_pydict().values(), strict=True) if row[2]}


def _path(store: Store, name: str) -> Path:
    return store.folder / "evaluations" / f"{name}.parquet"
