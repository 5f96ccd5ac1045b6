"""Prefect's server, closed to the web pages that its owner happens to visit."""

from urllib.parse import urlsplit

from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from apexflow.runtime.server import Address
from apexflow.runtime.write_lock import waiting_for_the_lock


def create() -> ASGIApp:
    """Whoever can use the API can run code. Without a password, only this machine's own names are served."""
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


def _is_own(headers: Headers) -> bool:
    """A page can point its own name at loopback, as `Host` shows, or send from afar, as `Origin` does."""
    host = headers.get("host", "")
    local = Address(host=urlsplit(f"//{host}").hostname or "", port=0).is_loopback
    return local and headers.get("origin", f"http://{host}") == f"http://{host}"
