"""The Prefect server that commands use: the one that `serve` runs, else the user's, else its own."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from apexflow.cli.console import working
from apexflow.core.errors import ApexflowError, InputError, OutageError
from apexflow.core.progress import say
from apexflow.runtime.home import home
from apexflow.store.files import atomic, make_folder
from apexflow.store.store import Store

if TYPE_CHECKING:
    from apexflow.runtime.server import Address

# Prefect reads these when it is imported. A failed run is reported by the command, in one line.
QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


@contextmanager
def prefect_for(store: Store) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_interruptions())
        stack.enter_context(_outages())
        if _serving(store) or not _configured():
            stack.enter_context(_using(store, _own_server(store, stack)))
        yield


def announce(store: Store) -> None:
    """Adds artifacts and events for what a command has just committed, if a server is there to take them.

    If none is, the next flow run does it. What was committed stands either way, so this never fails.
    """
    from apexflow.runtime.notices import has_news

    if not has_news(store):
        return
    if not _serving(store) and not _configured():
        return
    try:
        with prefect_for(store):
            from apexflow.flows.artifacts import announce as flow

            flow(str(store.workspace))
    except (ApexflowError, OSError) as error:
        with working():
            say(f"That is done, but Prefect could not be told; its next run will. {error.__cause__ or error}")


@contextmanager
def serving(store: Store, address: "Address") -> Iterator[None]:
    """Runs the workspace's server, and tells commands where it is."""
    from apexflow.runtime.server import check_free, running

    _quieten()
    card = home(store) / "serving.json"
    with ExitStack() as stack:
        if not _take(store, "serve", stack, patience=1):
            raise InputError(f"`apexflow serve` is already running for {store.workspace}. Use that one.")
        card.unlink(missing_ok=True)
        check_free(address)
        stack.enter_context(store.one_run("prefect"))
        stack.enter_context(running(home(store), address, temporary=False))
        stack.callback(card.unlink, missing_ok=True)
        with atomic(card) as draft:
            draft.touch(mode=0o600)
            draft.write_text(address.model_dump_json())
        stack.enter_context(_outages())
        stack.enter_context(_using(store, address))
        yield


def _own_server(store: Store, stack: ExitStack) -> "Address":
    """One server at a time has the workspace's database: `serve`'s, which is shared, or a command's."""
    from apexflow.models.programs import free_port
    from apexflow.runtime.server import Address, running

    card, told = home(store) / "serving.json", False
    while not _take(store, "prefect", stack):
        if _serving(store) and card.exists():
            return Address.model_validate_json(card.read_bytes())
        if not told:
            say(f"Another run is writing to {store.workspace}. Waiting for it to end.")
        told = True
        time.sleep(0.5)
    address = Address(port=free_port())
    stack.enter_context(running(home(store), address, temporary=True))
    return address


@contextmanager
def _using(store: Store, address: "Address") -> Iterator[None]:
    _quieten()
    from prefect import settings
    from prefect.events.clients import PrefectEventsClient
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    own: dict[Any, object] = {
        settings.PREFECT_API_URL: f"{address.url}/api",
        settings.PREFECT_API_AUTH_STRING: address.password,
        settings.PREFECT_API_KEY: None,
        settings.PREFECT_UI_URL: address.url,
        settings.PREFECT_FLOWS_HEARTBEAT_FREQUENCY: 30,
        settings.PREFECT_LOCAL_STORAGE_PATH: home(store) / "results",
    }
    with settings.temporary_settings(own):
        # From the fourth attempt on, each event waits for a lost server, and Prefect waits for them all at
        # exit. Events that could not be sent go with the next one that can.
        EventsWorker.set_client_override(PrefectEventsClient, reconnection_attempts=2)
        try:
            yield
        finally:
            APILogWorker.drain_all(timeout=10)
            EventsWorker.drain_all(timeout=10)
            EventsWorker.set_client_override(None)


@contextmanager
def _interruptions() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise ApexflowError("Stopped. Nothing that was finished is lost: the same command goes on.") from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _outages() -> Iterator[None]:
    """The models and the agent have errors of their own, so one of HTTP's that gets here is Prefect's."""
    import httpx

    try:
        yield
    except (httpx.HTTPError, RuntimeError) as error:
        cause = error if isinstance(error, httpx.HTTPError) else error.__cause__
        if not isinstance(cause, httpx.HTTPError):
            raise
        raise OutageError(
            f"The Prefect server gave no answer ({(str(cause) or repr(cause)).splitlines()[0]}). "
            "Nothing that was finished is lost. Start the server, or unset PREFECT_API_URL to use the "
            "workspace's own, and run the same command again."
        ) from cause


def _configured() -> bool:
    _quieten()
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def _serving(store: Store) -> bool:
    with ExitStack() as stack:
        return (store.folder / ".serve.lock").exists() and not _take(store, "serve", stack, patience=0.1)


def _take(store: Store, name: str, stack: ExitStack, patience: float = 0) -> bool:
    make_folder(store.folder)
    try:
        stack.enter_context(FileLock(store.folder / f".{name}.lock", timeout=patience))
    except Timeout:
        return False
    return True


def _quieten() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    # A proxy that is set for the internet must not be handed what is meant for this machine.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if exempt != "*" and "127.0.0.1" not in exempt:
        os.environ["no_proxy"] = f"{exempt},127.0.0.1,localhost".lstrip(",")
