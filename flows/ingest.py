"""logs → traces."""

from prefect import flow

from apexflow.store.store import Store
from apexflow.tasks.ingest import take_in
from apexflow.traces.ingest import Ingested


@flow(name="ingest", persist_result=True)
def ingest(
    workspace: str, paths: list[str], mapping: dict[str, str] | None = None, format: str | None = None
) -> Ingested:
    """Stores the runs in log files as traces. Paths are relative to the workspace."""
    store = Store(workspace)
    return take_in(store, [store.workspace / path for path in paths], mapping or {}, format)
