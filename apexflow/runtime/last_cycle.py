"""The last cycle's report, kept so that its artifact can be built again."""

from pathlib import Path

from apexflow.loop.cycle import CycleReport
from apexflow.store.files import write_text
from apexflow.store.store import Store


def keep_cycle(store: Store, report: CycleReport) -> None:
    write_text(_path(store), report.model_dump_json())


def last_cycle(store: Store) -> CycleReport | None:
    try:
        return CycleReport.model_validate_json(_path(store).read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _path(store: Store) -> Path:
    """In the cache, because the report quotes traces, and `forget` empties the cache."""
    return store.cache.folder / "last-cycle.json"
