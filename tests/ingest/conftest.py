import pytest

from apexflow import Store
from tests.world import write_jsonl


@pytest.fixture
def store(tmp_path):
    (tmp_path / "apexflow.toml").write_text("")
    return Store(tmp_path)


@pytest.fixture
def run(store, apexflow):
    return lambda *arguments: apexflow(store.workspace, *arguments)


@pytest.fixture
def take(store, run):
    """Runs `ingest` on records, or on the text of a table."""

    def take(log, *options):
        if isinstance(log, str):
            (path := store.workspace / "log.csv").write_text(log)
        else:
            path = write_jsonl(store.workspace / "log.jsonl", log)
        return run("ingest", path, "--json", *options).json

    return take


@pytest.fixture
def held(store):
    def held(columns):
        return store.sql(f"SELECT {columns} FROM traces ORDER BY ALL").astype(object).to_dict("split")["data"]

    return lambda columns: [[None if cell != cell else cell for cell in row] for row in held(columns)]
