"""Prefect's server, closed to the web pages that its owner happens to visit, and patient with SQLite."""

from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from prefect.server.api.server import create_app
from prefect.server.services.db_vacuum import schedule_vacuum_tasks
from prefect.server.services.perpetual_services import get_perpetual_services
from prefect.settings import get_current_settings
from sqlalchemy import Engine, event
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from apexflow.runtime.server import Address


def create() -> ASGIApp:
    """Whoever can use the API can run code. Without a password, only this machine's own names are served."""
    _always_vacuum()
    app = waiting_for_the_lock(create_app())
    if get_current_settings().server.api.auth_string:
        return app

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_own(Headers(scope=scope)):
            await app(scope, receive, send)
        else:
            refusal = "Without a password this server answers only its own pages, on a loopback address."
            await PlainTextResponse(refusal, 403)(scope, receive, send)

    return guarded


def _always_vacuum() -> None:
    """Prefect leaves old runs alone on a temporary server, and commands run from cron never use another."""
    for service in get_perpetual_services():
        if service.function is schedule_vacuum_tasks:
            service.run_in_ephemeral = True


def _is_own(headers: Headers) -> bool:
    """A page can point its own name at loopback, as `Host` shows, or send from afar, as `Origin` does."""
    host = headers.get("host", "")
    local = Address(host=urlsplit(f"//{host}").hostname or "", port=0).is_loopback
    return local and headers.get("origin", f"http://{host}") == f"http://{host}"


NEW_RUN = ("/flow_runs/", "/create_flow_run")
_starts_a_run = ContextVar("starts_a_run", default=False)


def waiting_for_the_lock(app: ASGIApp) -> ASGIApp:
    """Prefect creates a run in a transaction that reads before it writes. SQLite refuses such a one at once
    while another is writing, so a run that starts beside a busy one gets 503 until its client gives up.
    A transaction that begins by taking the lock waits for it.
    """
    event.listen(Engine, "before_cursor_execute", _lock_first, retval=True, named=True)

    async def marked(scope: Scope, receive: Receive, send: Send) -> None:
        _starts_a_run.set(scope.get("path", "").endswith(NEW_RUN))
        await app(scope, receive, send)

    return marked


def _lock_first(statement: str, parameters: Any, **_: object) -> tuple[str, Any]:
    deferred = statement == "BEGIN DEFERRED" and _starts_a_run.get()
    return "BEGIN IMMEDIATE" if deferred else statement, parameters
