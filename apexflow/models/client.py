"""The connection to an Ollama server, and what its failures mean."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import httpx
import ollama

FAILURES = (ConnectionError, httpx.HTTPError, ollama.ResponseError, ValueError)
"""What a request can raise. ValueError is an answer that is not Ollama's JSON."""
CONNECT_SECONDS = 10
# A proxy that is set for the internet must not be handed prompts that are meant for this machine.
NO_PROXY = {"all://127.0.0.1": None, "all://localhost": None, "all://[::1]": None, "all://0.0.0.0": None}
THINKING_LEVELS = (False, "minimal", "low", True, "medium", "high")


@dataclass(frozen=True)
class Traits:
    context: int | None
    least_thinking: bool | str
    """The value of `think` under which the model reasons least. Not every model can stop."""


class Client(ollama.Client):
    """Adds the parts of Ollama's API that its package leaves out or holds to too strict a form."""

    def chat_uncut(self, request: dict[str, Any]) -> ollama.ChatResponse:
        """By default Ollama drops the start of a prompt that is, or grows, too long for the context."""
        whole = {**request, "stream": False, "truncate": False, "shift": False}
        return self._request(ollama.ChatResponse, "POST", "/api/chat", json=whole)

    def lay_out(self, request: dict[str, Any]) -> str:
        """The text that the model would be given for this chat. Empty from a server that cannot say."""
        whole = {**request, "stream": False, "truncate": False, "_debug_render_only": True}
        told = self._fetch("POST", "/api/chat", json=whole).get("_debug_info") or {}
        return str(told.get("rendered_template") or "")

    def digests(self) -> dict[str, str]:
        listed = self._fetch("GET", "/api/tags").get("models") or []
        return {row.get("model") or row.get("name", ""): row.get("digest", "") for row in listed}

    def traits(self, name: str) -> Traits:
        told = self._fetch_optional("POST", "/api/show", json={"model": name})
        facts = told.get("model_info") or {}
        lengths = (int(n) for key, n in facts.items() if key.partition(".")[2] == "context_length")
        # An older server lists no levels, even for gpt-oss, which ignores `think: false`.
        unlisted = ["low"] if facts.get("general.architecture") in ("gptoss", "gpt-oss") else [False]
        levels = (told.get("thinking") or {}).get("values") or unlisted
        return Traits(next(lengths, None), next((n for n in THINKING_LEVELS if n in levels), levels[0]))

    def version(self) -> tuple[int, ...]:
        text = self._fetch_optional("GET", "/api/version").get("version", "")
        return tuple(int(number) for number in re.findall(r"\d+", text)[:3])

    def _fetch(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        answer: dict[str, Any] = self._request(dict, method, path, **request)
        return answer

    def _fetch_optional(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        try:
            return self._fetch(method, path, **request)
        except ollama.ResponseError as error:
            # A passing fault must not pass for a sparse server: it would change the model's digest.
            if is_transient(error):
                raise
            return {}


@functools.cache
def connect(host: str, timeout: float | None) -> Client:
    """One client for each process, shared by its threads."""
    return Client(host, timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS), mounts=NO_PROXY)


def is_overflow(error: BaseException) -> bool:
    """The words depend on the version and on the model's runner, but all of them name the context."""
    return (
        isinstance(error, ollama.ResponseError) and error.status_code == 400 and "context" in str(error.error)
    )


def is_repetition(error: BaseException) -> bool:
    """Ollama stops a model that repeats one token. Newer versions report that as a fault of the server."""
    return isinstance(error, ollama.ResponseError) and "token repeat limit" in str(error.error)


def is_transient(error: BaseException) -> bool:
    if isinstance(error, ollama.ResponseError):
        return error.status_code in (408, 429, 500, 502, 503, 504) and not is_repetition(error)
    return isinstance(error, FAILURES)


def cause(error: BaseException) -> str:
    match error:
        case ConnectionError() | httpx.ConnectTimeout():
            return "nothing accepts connections there"
        case httpx.TimeoutException():
            return "it timed out"
        case ollama.ResponseError():
            return f"HTTP {error.status_code}, {str(error.error)[:300]}"
        case ValueError():
            return "its answer is not in Ollama's format"
    return str(error) or type(error).__name__


def shown(host: str) -> str:
    """The host without any password in it, since messages end up in logs."""
    return re.sub(r"[^/]*@", "", host)
