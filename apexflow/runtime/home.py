"""`data/prefect`: Prefect's view of a workspace. None of it is part of the record, so it can be deleted."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from apexflow.store.files import write_text
from apexflow.store.store import Store

DAY = 86400
KEPT_DAYS = 7
HISTORY_DAYS = 30
"""After this, the workspace's own server deletes a run, with its log and its artifacts."""


def home(store: Store) -> Path:
    return store.folder / "prefect"


def results_folder(store: Store, run: str) -> Path:
    """Where one flow run keeps its results. They can quote traces, so those of old runs are deleted."""
    results = home(store) / "results"
    for folder in results.glob("*"):
        with suppress(FileNotFoundError):  # Another run got there first.
            if folder.name != run and time.time() - folder.stat().st_mtime > KEPT_DAYS * DAY:
                shutil.rmtree(folder)
    return results / run


def needs_rebuilding(store: Store) -> bool:
    """A workspace that has long had no news would lose its artifacts with the runs that made them."""
    if not store.state().live:
        return False
    marker = home(store) / "rebuilt"
    since = marker.stat().st_mtime if marker.exists() else next(store.commits()).time.timestamp()
    return time.time() - since > HISTORY_DAYS / 2 * DAY


def mark_rebuilt(store: Store) -> None:
    write_text(home(store) / "rebuilt", "", durable=False)
