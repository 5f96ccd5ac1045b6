import json

import pytest

from apexflow import Store
from apexflow.ingest.ingest import ingest


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "workspace")


@pytest.fixture
def load(tmp_path, store):
    """Ingests a path, or records as JSON Lines. Gives the report, and all of the stored traces."""

    def load(log, name="log.jsonl", **mapping):
        if isinstance(log, list):
            (tmp_path / name).write_text("\n".join(map(json.dumps, log)))
            log = tmp_path / name
        report = ingest(store.traces, [log], mapping)
        return report, store.traces.fetch(list(store.sql("SELECT id FROM traces ORDER BY id")["id"]))

    return load
