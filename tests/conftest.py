import gc
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from apexflow.cli.prefect_home import QUIET

os.environ.update(QUIET)
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already fill the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(100_000)  # By default, much of the time goes in walking the objects of large libraries.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SLOWEST = (
    "tests/runtime/test_ui.py",
    "tests/runtime/test_stopping.py",
    "tests/flows/",
    "tests/test_package.py",
)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))


@pytest.fixture(scope="session")
def shared():
    """The folder of public data (`data/`) and reference results (`cases/`)."""
    folder = os.environ.get("APEXFLOW_SHARED")
    if not folder:
        pytest.skip("set APEXFLOW_SHARED to the folder that holds the public data and reference cases")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory, worker_id):
    """One Prefect server for all the tests that run flows, on all of pytest's workers."""
    from tests.shared_server import shared_server

    own = tmp_path_factory.getbasetemp()
    with shared_server((own if worker_id == "master" else own.parent) / "prefect", worker_id) as server:
        yield server


@pytest.fixture
def writer():
    """An Ollama that writes whatever the test has put in `writer.rules` and `.principles`."""
    from tests.runtime.workplace import Writer

    with Writer() as server:
        yield server


@pytest.fixture
def apexflow(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit status, standard output and standard error."""
    from apexflow.cli.main import main

    def run(folder, *arguments):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["apexflow", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        code = ended.value.code
        return Ran(1, out, err + code) if isinstance(code, str) else Ran(code or 0, out, err)

    return run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)
