"""The workspace's own Prefect server, as a process that ends when its owner does, however that ends."""

import ipaddress
import os
import socket
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import httpx

from apexflow.core.errors import InputError
from apexflow.core.values import Value
from apexflow.models.install import cache_folder
from apexflow.models.programs import run_server
from apexflow.runtime.home import DAY, HISTORY_DAYS
from apexflow.store.files import make_folder

START_SECONDS = 300
LOOPBACK = "127.0.0.1"
# Polling takes processor time from a model that runs on the same machine.
TEMPORARY = {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT24H"}


class Address(Value):
    host: str = LOOPBACK
    port: int
    password: str | None = None

    @property
    def url(self) -> str:
        """As reached from this machine."""
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/api/health", trust_env=False).is_success
        except httpx.HTTPError:
            return False


def check_free(address: Address) -> None:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address.host}, port {address.port}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from error


def running(home: Path, address: Address, *, temporary: bool) -> AbstractContextManager[None]:
    """A `temporary` server is there for one command: it has no UI, and starts no scheduled run."""
    make_folder(home)
    log = home / "server.log"
    uvicorn = [sys.executable, "-P", "-m", "uvicorn", "--factory", "apexflow.runtime.app:create"]
    options = ["--host", address.host, "--port", str(address.port), "--log-level", "error"]
    command = [*uvicorn, *options, "--timeout-graceful-shutdown", "2"]
    failure = (
        f"The workspace's Prefect server did not start. Read {log} for the cause. "
        f"Deleting {home} loses only the history that the UI shows."
    )
    environment = _environment(home, address, temporary)
    return run_server(
        command, environment, log, ready=address.answers, seconds=START_SECONDS, failure=failure
    )


def _environment(home: Path, address: Address, temporary: bool) -> dict[str, str]:
    """A database or a password that is set for another Prefect server is not this one's."""
    foreign = (
        "PREFECT_API_",
        "PREFECT_SERVER_API_",
        "PREFECT_SERVER_DATABASE_",
        "PREFECT_PROFILE",
        "PREFECT_UI_",
    )
    return {
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": str(HISTORY_DAYS * DAY),
        **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
        **({"PREFECT_SERVER_API_AUTH_STRING": address.password} if address.password else {}),
        **(TEMPORARY if temporary else {}),
        "PREFECT__SERVER_FINAL": "1",
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        # A local model can starve the server, which by default answers 503 after five or ten seconds.
        "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
        "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "120",
        "PREFECT_SERVER_MEMO_STORE_PATH": str(home / "memo_store.toml"),
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address.url,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default the UI is unpacked into Prefect's own package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(cache_folder() / "prefect-ui"),
        "PREFECT_UI_URL": address.url,
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        "DO_NOT_TRACK": "1",
    }
