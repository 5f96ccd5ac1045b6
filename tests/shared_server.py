"""The first worker that needs a Prefect server starts it, and stops it when no other worker has it in use."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from filelock import FileLock
from prefect import settings
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from apexflow.models.programs import free_port
from apexflow.runtime.home import home
from apexflow.runtime.server import Address, running

# Most of a server's work is the history that its UI shows. Tests of that use `apexflow serve`.
UNUSED = ("TASK_RUN_RECORDER", "EVENT_PERSISTER", "TRIGGERS")
NO_HISTORY = {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in UNUSED}


class SharedServer(NamedTuple):
    folder: Path
    api_url: str

    def lend_database(self, store):
        """Gives a workspace's own server an empty database that is already migrated."""
        shutil.copytree(self.folder / "empty", home(store))


@contextmanager
def shared_server(folder, worker):
    folder.mkdir(exist_ok=True)
    turn, card = FileLock(folder / "turn.lock"), folder / "url"
    with ExitStack() as stack:
        with turn:
            if not card.exists():
                address = Address(port=free_port())
                with patch.dict(os.environ, NO_HISTORY):
                    stack.enter_context(running(folder, address, temporary=True))
                _keep_empty_copy(folder)
                card.write_text(f"{address.url}/api")
                stack.callback(_close, turn, card)
            stack.enter_context(FileLock(folder / f"{worker}.user"))
            url = card.read_text()
        own = {settings.PREFECT_API_URL: url, settings.PREFECT_LOCAL_STORAGE_PATH: folder / "results"}
        stack.enter_context(settings.temporary_settings(own))
        stack.callback(EventsWorker.drain_all)
        stack.callback(APILogWorker.drain_all)
        yield SharedServer(folder, url)


def _keep_empty_copy(folder):
    (empty := folder / "empty").mkdir(exist_ok=True)
    for memo in folder.glob("memo_store.toml"):  # From 3.9.9 on, Prefect keeps this in the database.
        shutil.copy(memo, empty)
    with closing(sqlite3.connect(folder / "prefect.db")) as database:
        database.execute("VACUUM INTO ?", [str(empty / "prefect.db")])


def _close(turn, card):
    while True:
        for user in card.parent.glob("*.user"):
            with FileLock(user):
                pass
        with turn, ExitStack() as idle:
            try:
                for user in card.parent.glob("*.user"):
                    idle.enter_context(FileLock(user, timeout=0))
            except TimeoutError:  # A worker has joined in the meantime.
                continue
            card.unlink()
            return
