"""The Prefect server that commands run their flows on: the user's, or else the workspace's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from apexflow.store.store import Store

# Prefect reads these when it is imported. A failed run is reported by the command, in one line.
QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


@contextmanager
def prefect_for(store: Store) -> Iterator[None]:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    from prefect import settings
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import SubprocessASGIServer

    if settings.get_current_settings().api.url:
        yield
        return
    home = store.folder / "prefect"
    own: dict[Any, object] = {
        settings.PREFECT_HOME: home,
        settings.PREFECT_SERVER_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        settings.PREFECT_SERVER_MEMO_STORE_PATH: home / "memo_store.toml",
        settings.PREFECT_LOCAL_STORAGE_PATH: home / "storage",
        settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
    }
    home.mkdir(parents=True, exist_ok=True)
    with store.one_run("prefect"), settings.temporary_settings(own):
        try:
            yield
        finally:
            APILogWorker.drain_all()
            EventsWorker.drain_all()
            SubprocessASGIServer().stop()
