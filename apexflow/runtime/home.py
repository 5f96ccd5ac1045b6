"""`data/prefect`: Prefect's view of a workspace. None of it is part of the record, so it can be deleted."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from apexflow.store.store import Store

KEPT_DAYS = 7


def home(store: Store) -> Path:
    return store.folder / "prefect"


def results_folder(store: Store, run: str) -> Path:
    """Where one flow run keeps its results. They can quote traces, so those of old runs are deleted."""
    results = home(store) / "results"
    for folder in results.glob("*"):
        with suppress(FileNotFoundError):  # Another run got there first.
            if folder.name != run and time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder)
    return results / run
