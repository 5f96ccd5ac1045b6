"""A model behind an OpenAI-compatible endpoint: vLLM, llama.cpp, or a hosted one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import openai

from apexflow.errors import ApexflowError, InputError, OutageError
from apexflow.models.client import CONNECT_SECONDS, NO_PROXY
from apexflow.models.model import Message, Reply, chat_tokens
from apexflow.models.reasoning import without_reasoning
from apexflow.settings.agent import ModelSettings
from apexflow.settings.credentials import expand, hide
from apexflow.values import digest

RETRIES = 5
WRAPPER = "answer"
"""OpenAI holds a reply only to the schema of an object."""
NEWER_FIELD_AT = ("api.openai.com", ".openai.azure.com")
"""These refuse `max_tokens` for some models, and other servers ignore `max_completion_tokens`."""


@dataclass(frozen=True)
class EndpointModel:
    """Holds no connection and no key, so threads can share it and it can be pickled."""

    settings: ModelSettings

    @property
    def digest(self) -> str:
        """An endpoint does not tell its weights, so the name has to stand for them."""
        return digest(self.settings.url, self.settings.name, self.settings.extra, self.context)

    @property
    def context(self) -> int:
        return self.settings.context

    def key(self) -> str:
        """Never OPENAI_API_KEY by default: it would go to whoever runs the endpoint."""
        return expand(self.settings.api_key or "none", f"`api_key` of the model {self.settings.name}")

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Reply:
        if (tokens := chat_tokens(messages)) + max_tokens > self.context:
            raise InputError(
                f"A prompt of about {tokens:,} tokens does not fit the {self.context:,}-token context of "
                f"{self.settings.name}. Shorten it, or raise `context` under [model] if the model allows."
            )
        is_newer = (urlsplit(self.settings.url or "").hostname or "").endswith(NEWER_FIELD_AT)
        request: dict[str, Any] = {"temperature": temperature, "seed": seed, "messages": list(messages)}
        request["max_completion_tokens" if is_newer else "max_tokens"] = max_tokens
        wrapped = schema is not None and schema.get("type") != "object"
        if schema is not None:
            held = {"name": "reply", "schema": _wrap(schema) if wrapped else dict(schema)}
            request["response_format"] = {"type": "json_schema", "json_schema": held}
        reply = self._send(request)
        return Reply(text=_unwrap(reply.text), complete=reply.complete) if wrapped else reply

    def _send(self, request: dict[str, Any]) -> Reply:
        settings = self.settings
        client = _connect(settings.url, self.key(), settings.timeout)
        try:
            response = client.chat.completions.create(
                model=settings.name, extra_body=settings.extra, **request
            )
            choice = response.choices[0]
            text = choice.message.content or ""
            return without_reasoning(text, finished=choice.finish_reason not in ("length", "content_filter"))
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._explain(error) from None  # The cause may quote the key.

    def _explain(self, error: Exception) -> ApexflowError:
        where = f"Model {self.settings.name} at {(self.settings.url or '').partition('?')[0]}"
        if isinstance(error, openai.APITimeoutError):
            return OutageError(
                f"{where} gave no reply within {self.settings.timeout:g} s. Raise `timeout` under [model]."
            )
        if isinstance(error, openai.APIConnectionError):
            return OutageError(
                f"{where} cannot be reached. Start its server, or correct `url` under [model]."
            )
        if not isinstance(error, openai.APIStatusError):
            return OutageError(f"{where} did not answer in OpenAI's format. Check `url`: most end in /v1.")
        said = " ".join(hide(str(error.body), [self.settings.api_key or ""]).split())[:300]
        cause = f"{where} answered HTTP {error.status_code}: {said}."
        if error.status_code in (400, 413, 422):
            return InputError(f"{cause} Check `name`, `context` and `extra` under [model].")
        if error.status_code in (401, 403):
            return OutageError(f'{cause} Check the key, which is given as api_key = "${{VARIABLE}}".')
        if error.status_code == 404:
            return OutageError(f"{cause} Check `name` and `url` under [model]: most addresses end in /v1.")
        return OutageError(f"{cause} Run the command again when the endpoint works.")


@cache
def _connect(url: str, key: str, timeout: float) -> openai.OpenAI:
    """The client backs off on 408, 409, 429 and 5xx, and heeds Retry-After."""
    return openai.OpenAI(
        base_url=url,
        api_key=key,
        timeout=openai.Timeout(timeout, connect=CONNECT_SECONDS),
        max_retries=RETRIES,
        default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
        http_client=openai.DefaultHttpxClient(mounts=NO_PROXY, follow_redirects=False),
    )


def _wrap(schema: Mapping[str, Any]) -> dict[str, Any]:
    inner = dict(schema)
    definitions: dict[str, Any] = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
    return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **definitions}


def _unwrap(text: str) -> str:
    try:
        return json.dumps(json.loads(text)[WRAPPER], ensure_ascii=False)
    except (ValueError, LookupError, TypeError):
        return text
