"""OpenAI's client, which retries by itself, and a count of the requests that it gave up waiting for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import openai

from apexflow.models.client import CONNECT_SECONDS, NO_PROXY

RETRIES = 5
"""After a timeout, or a status that asks for patience."""

_told: ContextVar[Callable[[], None] | None] = ContextVar("told", default=None)


@contextmanager
def on_timeout(tell: Callable[[], None]) -> Iterator[None]:
    """For each request of this thread that reached the server, and whose reply did not come in time."""
    before = _told.set(tell)
    try:
        yield
    finally:
        _told.reset(before)


class _Http(openai.DefaultHttpxClient):
    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return super().send(request, **options)
        except httpx2.ReadTimeout:
            if tell := _told.get():
                tell()
            raise


@cache
def connect(url: str, key: str, timeout: float) -> openai.OpenAI:
    """The client backs off on 408, 409, 429 and 5xx, and heeds Retry-After."""
    address, _, query = url.partition("?")  # The client would put its path after the query.
    return openai.OpenAI(
        base_url=address,
        default_query=dict(parse_qsl(query)),
        api_key=key,
        timeout=openai.Timeout(timeout, connect=CONNECT_SECONDS),
        max_retries=RETRIES,
        default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
        http_client=_Http(mounts=NO_PROXY, follow_redirects=False),
    )
