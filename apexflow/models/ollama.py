"""A model that an Ollama server runs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import ollama
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from apexflow.core.errors import ApexflowError, InputError, OutageError
from apexflow.core.model import Message, Reply, Usage, chat_tokens
from apexflow.models.client import FAILURES, cause, connect, is_overflow, is_repetition, is_transient, shown
from apexflow.models.patterns import runnable
from apexflow.models.reasoning import with_room_to_reason, without_reasoning

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class OllamaModel:
    """Holds no connection, so threads can share it and it can be pickled."""

    host: str
    name: str
    digest: str
    context: int
    timeout: float
    server_refuses_overflow: bool
    """Whether the server, which has the tokenizer, can be left to say that a prompt is too long."""
    think: bool | str = False

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Reply:
        if not self.server_refuses_overflow and chat_tokens(messages) + max_tokens > self.context:
            raise self._too_long(messages)
        request: dict[str, Any] = {"model": self.name, "messages": list(messages), "think": self.think}
        if schema is not None:
            request["format"] = runnable(dict(schema))
        options = {"num_ctx": self.context, "temperature": temperature, "seed": seed}

        def send(limit: int) -> Reply:
            return self._send(request | {"options": options | {"num_predict": limit}})

        began = time.perf_counter()
        try:
            return with_room_to_reason(self, messages, max_tokens, send)
        except FAILURES as error:
            if is_repetition(error):
                return Reply(text="", complete=False, usage=Usage(seconds=time.perf_counter() - began))
            raise self._explain(error, messages) from error

    def _send(self, request: dict[str, Any]) -> Reply:
        retrying = Retrying(
            retry=retry_if_exception(is_transient),
            stop=stop_after_attempt(ATTEMPTS),
            wait=wait_exponential(multiplier=FIRST_WAIT_SECONDS, exp_base=3),
            reraise=True,
        )
        return _read_reply(retrying(connect(self.host, self.timeout).chat_uncut, request))

    def _explain(self, error: Exception, messages: Sequence[Message]) -> ApexflowError:
        where = f"Model {self.name} at {shown(self.host)}"
        if is_overflow(error):
            return self._too_long(messages)
        if isinstance(error, ollama.ResponseError) and error.status_code == 400:
            return InputError(f"{where} refused the request: {cause(error)}. Check that it is a chat model.")
        if isinstance(error, httpx.ReadTimeout):
            return OutageError(
                f"{where} gave no reply within {self.timeout:g} s, {ATTEMPTS} times. "
                "Raise `timeout` under [model], or choose a smaller model."
            )
        return OutageError(
            f"{where} gave no reply: {cause(error)}. "
            "Check that Ollama is running and has the memory for the model, then run the command again."
        )

    def _too_long(self, messages: Sequence[Message]) -> InputError:
        return InputError(
            f"A prompt of about {chat_tokens(messages):,} tokens does not fit the "
            f"{self.context:,}-token context of {self.name}. "
            "Shorten it, or raise `context` under [model] if the model allows more."
        )


def _read_reply(response: ollama.ChatResponse) -> Reply:
    message, finished = response.message, bool(response.done) and response.done_reason != "length"
    usage = Usage(input_tokens=response.prompt_eval_count or 0, output_tokens=response.eval_count or 0)
    return without_reasoning(message.content or "", finished=finished, reasoned=message.thinking, usage=usage)
