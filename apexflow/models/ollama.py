"""A model that an Ollama server runs."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx
import ollama
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from apexflow.core.errors import ApexflowError, InputError, OutageError
from apexflow.core.model import ChatRequest, Message, Model, Reply, Usage, paid_for
from apexflow.core.tools import calls_as_text, calls_of, in_words
from apexflow.models.client import FAILURES, cause, connect, is_overflow, is_repetition, is_transient, shown
from apexflow.models.patterns import runnable
from apexflow.models.reasoning import with_room_to_reason, without_reasoning

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 0.5
NO_TOOLS = "does not support tools"
"""Ollama's words for a model whose template has no place for them."""


@dataclass(frozen=True)
class OllamaModel(Model):
    """Holds no connection, so threads can share it and it can be pickled."""

    host: str
    name: str
    digest: str
    context: int
    timeout: float
    server_refuses_overflow: bool
    """Whether the server, which has the tokenizer, can be left to say that a prompt is too long."""
    think: bool | str = False
    usual_context: int = 0
    """Asked for whenever a request fits in it, since a larger one takes memory and a reload."""
    options: Mapping[str, Any] | None = None
    """The owner's, such as `num_thread`."""

    def answer(self, request: ChatRequest) -> Reply:
        if not self.server_refuses_overflow:
            self.check_fit(request)
        body: dict[str, Any] = {
            "model": self.name,
            "messages": list(map(as_ollama_turn, request.messages)),
            "think": self.think,
        }
        if request.tools:
            body["tools"] = list(request.tools)
        if request.schema is not None:
            body["format"] = runnable(dict(request.schema))
        options = {**(self.options or {}), "temperature": request.temperature, "seed": request.seed}

        tries: list[Usage] = []

        def send(limit: int) -> Reply:
            fits = request.tokens + limit <= self.usual_context
            context = self.usual_context if fits else self.context
            reply = self._send(body | {"options": options | {"num_ctx": context, "num_predict": limit}})
            tries.append(reply.usage)
            return reply

        began = time.perf_counter()
        try:
            return with_room_to_reason(self, request, send)
        except FAILURES as error:
            if request.tools and NO_TOOLS in str(error):
                return self.answer(
                    request._replace(messages=in_words(request.messages, request.tools), tools=())
                )
            usage = sum(tries, Usage(seconds=time.perf_counter() - began))
            if is_repetition(error):
                return Reply(text="", complete=False, usage=usage)
            raise paid_for(self._explain(error, request), usage) from error

    def _send(self, body: dict[str, Any]) -> Reply:
        retrying = Retrying(
            retry=retry_if_exception(is_transient),
            stop=stop_after_attempt(ATTEMPTS),
            wait=wait_exponential(multiplier=FIRST_WAIT_SECONDS, exp_base=3),
            reraise=True,
        )
        response = retrying(connect(self.host, self.timeout).chat_uncut, body)
        called_none = bool(body.get("tools")) and not response.message.tool_calls
        return _read_reply(response).model_copy(update={"called_none": called_none})

    def _explain(self, error: Exception, request: ChatRequest) -> ApexflowError:
        where = f"Model {self.name} at {shown(self.host)}"
        if is_overflow(error):
            return self.too_long(request)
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


def as_ollama_turn(turn: Message) -> Message:
    """Ollama takes a call's arguments as an object, where OpenAI has them as text."""
    made = [(c.name, c.arguments if isinstance(c.arguments, dict) else {}) for c in calls_of(turn)]
    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in made]
    return turn | {"tool_calls": calls} if calls else turn


def _read_reply(response: ollama.ChatResponse) -> Reply:
    message = response.message
    finished = bool(response.done) and response.done_reason != "length"
    usage = Usage(input_tokens=response.prompt_eval_count or 0, output_tokens=response.eval_count or 0)
    text = calls_as_text(calls_of(message.model_dump())) or message.content or ""
    return without_reasoning(text, finished=finished, reasoned=message.thinking, usage=usage)
