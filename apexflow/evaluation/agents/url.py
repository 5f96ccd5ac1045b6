"""The owner's service as the agent: the request is the body of a POST."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from apexflow.core.errors import OutageError
from apexflow.core.settings.credentials import expand
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.outside import Busy, OutsideAgent, Request
from apexflow.models.client import CONNECT_SECONDS, NO_PROXY
from apexflow.models.programs import MOST_BYTES

BUSY = (429, 503)
ADVICE = dict.fromkeys((401, 403), "Check `headers` under [agent].") | dict.fromkeys(
    (301, 302, 303, 307, 308, 404, 405), "Give `url` under [agent] the very address that takes a POST."
)
"""For statuses that every call would get. A redirect is not followed: it could lead the tasks anywhere."""


@dataclass(frozen=True)
class UrlAgent(OutsideAgent):
    url: str
    headers: Mapping[str, str]
    """As in the settings, with the names of variables and not their values."""
    version: str
    timeout: float

    @property
    def identity(self) -> object:
        return self.url, self.headers

    @property
    def credentials(self) -> Collection[str]:
        return list(self.headers.values())

    def filled_headers(self) -> dict[str, str]:
        return {
            name: expand(value, f"The header {name} under [agent]") for name, value in self.headers.items()
        }

    def call(self, request: Request) -> object:
        where = self.url.partition("?")[0]
        try:
            response, text = self._post(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise OutageError(
                f"The agent at {where} cannot be reached: {self.excerpt(str(error))}. "
                "Start it, or correct `url` under [agent]."
            ) from None
        except httpx.TimeoutException:
            raise self.too_slow() from None
        except httpx.HTTPError as error:
            raise RunFailed(f"the agent broke off its reply: {self.excerpt(str(error))}") from None
        if response.is_success:
            return self.read_reply(text)
        cause = f"HTTP {response.status_code} {self.excerpt(text)}".strip()
        if response.status_code in BUSY:
            raise Busy(cause, _seconds(response.headers.get("Retry-After", "")))
        if advice := ADVICE.get(response.status_code):
            raise OutageError(f"The agent at {where} answered {cause}. {advice}")
        raise RunFailed(f"the agent answered {cause}")

    def _post(self, request: Request) -> tuple[httpx.Response, str]:
        """httpx times each read, so a reply that trickles in needs a deadline of its own."""
        deadline, body = time.monotonic() + self.timeout, bytearray()
        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self.filled_headers())
        timeout = httpx.Timeout(self.timeout, connect=CONNECT_SECONDS)
        with _client().stream(
            "POST", self.url, content=json.dumps(request), headers=headers, timeout=timeout
        ) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise self.too_long()
                if time.monotonic() > deadline:
                    raise self.too_slow()
        return response, body.decode("utf-8-sig", errors="replace")


@cache
def _client() -> httpx.Client:
    """It keeps no cookie, so that no run can colour the next."""
    jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.Client(mounts=NO_PROXY, cookies=jar, limits=httpx.Limits(max_connections=None))


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return None
