"""Every scored run: a parquet file for each stage of a tick, until finished ticks are merged."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from apexflow.store.duck import connect
from apexflow.store.parts import FORMAT_KEY, FORMAT_VERSION, Parts
from apexflow.store.store import Store

_TYPES = {"tick": pa.int64(), "seed": pa.int64(), "score": pa.float64()}
COLUMNS = ("tick", "stage", "profile", "domain", "split", "task_id", "seed", "score", "output", "error")
SCHEMA = pa.schema(
    [(name, _TYPES.get(name, pa.string())) for name in COLUMNS], metadata={FORMAT_KEY: FORMAT_VERSION}
)


def evaluation_parts(store: Store) -> Parts:
    return Parts(store.folder / "evaluations", SCHEMA)


def write_evaluations(store: Store, name: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Returns the file's name and hash. A stage that is run again replaces its own file."""
    if not rows:
        return {}
    with (parts := evaluation_parts(store)).writing():
        parts.write(f"{name}.parquet", [pa.Table.from_pylist(rows, SCHEMA)])
    return {name: hash_of(store, name) or ""}


def merge_evaluations(store: Store) -> None:
    """The files behind an adoption that is not live stay as they are, since the chain check hashes them."""
    state = store.state()
    adoptions = (*state.adoptions, *(state.plan.adoptions if state.plan else ()))
    kept = {f"{name}.parquet" for each in adoptions for name in each.provenance.evaluations}
    evaluation_parts(store).merge(state.ticks, kept)


def hash_of(store: Store, name: str) -> str | None:
    path = evaluation_parts(store).folder / f"{name}.parquet"
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24] if path.is_file() else None


def splits_run(store: Store) -> set[tuple[str, str, str]]:
    """The domain, id and split of every task that was run."""
    with connect() as connection:
        rows = evaluation_parts(store).rows(connection).filter("split IS NOT NULL")
        return set(rows.project("domain, task_id, split").distinct().fetchall())
