"""Makes a new flow run wait for the server's database.

Prefect creates a run in a transaction that reads before it writes. SQLite refuses such a one at once while
another is writing, so a run that starts beside a busy one gets 503 until its client gives up. A transaction
that begins by taking the lock waits for it.
"""

from contextvars import ContextVar
from typing import Any

from sqlalchemy import Engine, event
from starlette.types import ASGIApp, Receive, Scope, Send

NEW_RUN = ("/flow_runs/", "/create_flow_run")
_starts_a_run = ContextVar("starts_a_run", default=False)


def waiting_for_the_lock(app: ASGIApp) -> ASGIApp:
    event.listen(Engine, "before_cursor_execute", _lock_first, retval=True, named=True)

    async def marked(scope: Scope, receive: Receive, send: Send) -> None:
        _starts_a_run.set(scope.get("path", "").endswith(NEW_RUN))
        await app(scope, receive, send)

    return marked


def _lock_first(statement: str, parameters: Any, **_: object) -> tuple[str, Any]:
    deferred = statement == "BEGIN DEFERRED" and _starts_a_run.get()
    return "BEGIN IMMEDIATE" if deferred else statement, parameters
