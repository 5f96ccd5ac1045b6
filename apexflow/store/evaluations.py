"""Every scored run: a parquet file for each stage of a tick, until finished ticks are merged."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from apexflow.core.spend import AMOUNTS
from apexflow.core.values import digest
from apexflow.store.duck import connect
from apexflow.store.parts import FORMAT_KEY, FORMAT_VERSION, Parts
from apexflow.store.store import Store

_TYPES = {"tick": pa.int64(), "seed": pa.int64(), "score": pa.float64()}
_TYPES |= dict(zip(AMOUNTS, (pa.int64(), pa.int64(), pa.float64(), pa.float64()), strict=True))
COLUMNS = ("tick", "stage", "profile", "domain", "split", "task_id", "seed", "score", "output", "error")
SCHEMA = pa.schema(
    [(name, _TYPES.get(name, pa.string())) for name in (*COLUMNS, *AMOUNTS)],
    metadata={FORMAT_KEY: FORMAT_VERSION},
)


def evaluation_parts(store: Store) -> Parts:
    return Parts(store.folder / "evaluations", SCHEMA)


def evaluation_rows(store: Store, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
    return evaluation_parts(store).rows(connection).select(*SCHEMA.names)


def write_evaluations(store: Store, tick: int, key: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Returns the file's name and hash. A stage that is run again replaces its own file."""
    if not rows:
        return {}
    if store.journal.format < 3:  # Earlier versions know only the hash of the whole file.
        rows = [{**row, "seconds": None} for row in rows]
    with (parts := evaluation_parts(store)).writing():
        # After a damaged journal is cut back, ticks repeat numbers that a merged file would hide.
        free = parts.last_merged() + 1
        name = f"{tick:06}-{key}" if tick >= free else f"{free:06}-{digest(tick, key)[:12]}"
        parts.write(f"{name}.parquet", [pa.Table.from_pylist(rows, SCHEMA)])
    return {name: hash_of(store, name) or ""}


def merge_evaluations(store: Store) -> None:
    """The files behind an adoption that is not live stay as they are, since the chain check hashes them."""
    state = store.state()
    adoptions = (*state.adoptions, *(state.plan.adoptions if state.plan else ()))
    kept = {f"{name}.parquet" for each in adoptions for name in each.provenance.evaluations}
    evaluation_parts(store).merge(state.ticks, kept)


def hash_of(store: Store, name: str) -> str | None:
    """Times are left out, since the hash is in a report that must not depend on them."""
    if not (path := evaluation_parts(store).folder / f"{name}.parquet").is_file():
        return None
    with suppress(pa.ArrowException, OSError, ValueError):
        if any((columns := pq.ParquetFile(path).read().to_pydict()).pop("seconds", ())):
            return digest(columns)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def splits_run(store: Store) -> set[tuple[str, str, str]]:
    """The domain, id and split of every task that was run."""
    with connect() as connection:
        rows = evaluation_parts(store).rows(connection).filter("split IS NOT NULL")
        return set(rows.project("domain, task_id, split").distinct().fetchall())
