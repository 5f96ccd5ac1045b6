"""A model behind an OpenAI-compatible endpoint: a hosted service, vLLM or llama.cpp."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import openai
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from apexflow.core.errors import ApexflowError, InputError, OutageError
from apexflow.core.model import ChatRequest, Model, NoAnswer, Reply, Usage, chat_tokens, paid_for
from apexflow.core.progress import say
from apexflow.core.settings.agent import ModelSettings
from apexflow.core.settings.credentials import expand, hide
from apexflow.core.values import digest
from apexflow.models.client import CONNECT_SECONDS
from apexflow.models.completion import Completion
from apexflow.models.connection import connect, on_timeout
from apexflow.models.dialect import Dialect, Hold, with_extra
from apexflow.models.reasoning import with_room_to_reason, without_reasoning
from apexflow.models.schemas import Form

FAULT_RETRIES = 2
"""After a 200 that holds an error or nothing. Fewer, since these may be paid for."""
FIRST_WAIT_SECONDS = 1.0
LOOSE_TOKENS = 256
"""More room for a reply that may hold more than the answer: our wrapper, indents, a fence, or remarks."""
BAD_REQUEST = (400, 413, 422)
OUT_OF_TOKENS = "output limit was reached"
"""OpenAI may answer with these words and status 400 when reasoning has used up the limit."""
FILTERED = ("content_filter", "content filtering", "flagged_input", "invalid_prompt")
"""In the errors with which Azure, Anthropic, OpenRouter and OpenAI turn down one prompt."""
UNPAID = ("credit balance", "usage limits", "insufficient_quota")
TOO_LARGE = "Request too large"
"""OpenAI says this, with status 429, of a request that is beyond the account's tokens for a minute."""
DELAY = re.compile(r"retry in (\d\d?(?:\.\d+)?)s")
"""Gemini says how long to wait in its error, and in no header."""

CONTEXT_FIELDS = ("max_model_len", "context_length")
"""Where vLLM and OpenRouter tell a model's context, in their lists of models."""

_dialects: dict[str, Dialect] = {}
"""By the model's digest. Kept outside the model, so that it can be pickled."""


class EndpointModel(Model):
    """Holds no connection and no key, so threads can share it and it can be pickled."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self.name = settings, settings.name
        # An endpoint does not tell its weights, so the name has to stand for them.
        self.digest = digest(settings.url, settings.name, settings.extra, settings.context_key)
        client = self.client()  # A variable that is not set is refused before any work.
        self.context = settings.context or _listed_context(client, self.name) or settings.usual_context

    def client(self) -> openai.OpenAI:
        """Its key is never OPENAI_API_KEY by default: that would go to whoever runs the endpoint."""
        key = expand(self.settings.api_key or "none", f"`api_key` of the model {self.name}")
        return connect(self.settings.url, key, self.settings.timeout)

    def answer(self, request: ChatRequest) -> Reply:
        self.check_fit(request)
        form = None if request.schema is None else Form(request.schema)
        if form:
            request = request._replace(messages=form.shown(request.messages))
        call = _Call(self, request, form)
        try:
            reply = with_room_to_reason(self, request, call.send)
        except ApexflowError as error:
            raise paid_for(error, call.usage) from None  # The cause may quote the key.
        return reply.model_copy(update={"usage": call.usage + Usage(seconds=reply.usage.seconds)})


class _Refused(Exception):
    def __init__(self, status: int, said: object) -> None:
        self.status, self.said = status, str(said)


class _Fault(_Refused):
    """It came with status 200, or names a wait in its words, so the client has not done all that can be."""


class _Empty(Exception):
    pass


@dataclass
class _Call:
    """One question, and the requests that it takes to have it answered."""

    model: EndpointModel
    asked: ChatRequest
    form: Form | None
    usage: Usage = field(default_factory=Usage)

    def send(self, limit: int) -> Reply:
        """A change of dialect is remembered only once it has led to a reply."""
        settings = self.model.settings
        known = dialect = _dialects.get(self.model.digest) or Dialect.first(
            settings.url or "", settings.extra
        )
        while True:
            request = dialect.request(self.asked, self._room(limit, dialect), self.form)
            try:
                with on_timeout(partial(self._count_all_spent, request[dialect.limit])):
                    reply = self._patiently(with_extra(request, settings.extra))
            except _Refused as refusal:
                if OUT_OF_TOKENS in refusal.said:
                    self._count_all_spent(request[dialect.limit])
                    reply = Reply(text="", complete=False)
                    break
                other = dialect.after(
                    refusal.said, {n: v for n, v in request.items() if n not in settings.extra}
                )
                if refusal.status not in BAD_REQUEST or other == dialect:
                    raise self._explain(refusal) from None
                dialect = other
                continue
            if self.form and (answer := self.form.answer_in(reply.text)):
                reply = reply.model_copy(update={"text": answer})
            elif self.form and request["messages"] == dialect.messages(self.asked) and _ignores_schema(reply):
                dialect = replace(dialect, tells=True)
                continue
            break
        if dialect != known:
            self._learn(dialect)
        return reply

    def _room(self, limit: int, dialect: Dialect) -> int:
        if self.form is None or (dialect.hold is Hold.WHOLE and not (dialect.tells or self.form.is_wrapped)):
            return limit
        return min(limit + LOOSE_TOKENS, self.model.context - self.asked.tokens)

    def _count_all_spent(self, limit: int) -> None:
        """For a request that may be billed, and brought neither an answer nor its counts."""
        read = self.asked.tokens
        self.usage += Usage(input_tokens=read, output_tokens=limit, reasoning_tokens=limit, estimated=True)

    def _learn(self, dialect: Dialect) -> None:
        before, _dialects[self.model.digest] = _dialects.get(self.model.digest), dialect
        if "temperature" in dialect.refused and not (before and "temperature" in before.refused):
            say(f"{self.model.name} takes no temperature, so it runs at its own, and its replies may vary.")

    def _patiently(self, request: dict[str, Any]) -> Reply:
        retrying = Retrying(
            retry=retry_if_exception_type((_Fault, _Empty)),
            stop=stop_after_attempt(FAULT_RETRIES + 1),
            wait=_wait,
            reraise=True,
        )
        try:
            return retrying(self._reply, request)
        except _Empty:
            raise NoAnswer(f"{self._where} gave an empty reply, {FAULT_RETRIES + 1} times.") from None

    def _reply(self, request: dict[str, Any]) -> Reply:
        got = self._post(request)
        used = got.used(0 if got.fault else chat_tokens(request["messages"], self.asked.tools))
        reply = without_reasoning(got.text, finished=got.finished, reasoned=got.reasoning, usage=used)
        self.usage += reply.usage
        if got.fault:
            code = got.fault.get("code") if isinstance(got.fault, dict) else None
            status = code if isinstance(code, int) else 200
            is_final = 400 <= status < 500 and status not in (408, 429)
            raise (_Refused if is_final else _Fault)(status, got.fault)
        if got.refusal:
            raise NoAnswer(f"{self._where} declined to answer: {self._shown(got.refusal)}")
        if got.finished and not reply.text.strip():
            raise _Empty
        return reply.model_copy(update={"called_none": bool(request.get("tools")) and not got.calls})

    def _post(self, request: dict[str, Any]) -> Completion:
        settings, client = self.model.settings, self.model.client()
        try:
            response = client.chat.completions.with_raw_response.create(
                model=settings.name, messages=request["messages"], extra_body=request
            )
            got = Completion.model_validate(json.loads(response.text))
            if got.model_fields_set & {"usage", "error"} or got.choices:
                return got
        except openai.APIStatusError as error:
            kind = _Fault if error.status_code == 429 and DELAY.search(str(error.body)) else _Refused
            raise kind(error.status_code, error.body) from None
        except openai.APITimeoutError:
            raise OutageError(
                f"{self._where} gave no reply within {settings.timeout:g} s. Raise `timeout` under [model]."
            ) from None
        except openai.APIConnectionError:
            raise OutageError(
                f"{self._where} cannot be reached. Start its server, or correct `url` under [model]."
            ) from None
        except (openai.OpenAIError, ValueError):
            pass
        raise OutageError(f"{self._where} did not answer in OpenAI's format. Check `url`: most end in /v1.")

    def _explain(self, refusal: _Refused) -> ApexflowError:
        status = refusal.status
        cause = f"{self._where} answered {'with an error' if status == 200 else f'HTTP {status}'}: "
        cause += f"{self._shown(refusal.said)}."
        if any(word in refusal.said for word in FILTERED):
            return NoAnswer(f"{cause} The service's content filter turned the prompt down.")
        if any(words in refusal.said for words in UNPAID):
            return OutageError(f"{cause} Check the account's billing, and run the command again.")
        if TOO_LARGE in refusal.said:
            return InputError(f"{cause} Set `context` under [model] below that limit.")
        if status in BAD_REQUEST:
            return InputError(f"{cause} Check `name`, `context` and `extra` under [model].")
        if status in (401, 403):
            return OutageError(f'{cause} Check the key, which is given as api_key = "${{VARIABLE}}".')
        if status == 404:
            return OutageError(f"{cause} Check `name` and `url` under [model]: most addresses end in /v1.")
        return OutageError(f"{cause} Run the command again when the endpoint works.")

    @property
    def _where(self) -> str:
        return f"Model {self.model.name} at {(self.model.settings.url or '').partition('?')[0]}"

    def _shown(self, said: str) -> str:
        return " ".join(hide(said, [self.model.settings.api_key or ""]).split())[:300]


def _wait(state: RetryCallState) -> float:
    named = DELAY.search(getattr(state.outcome and state.outcome.exception(), "said", ""))
    return wait_exponential(multiplier=FIRST_WAIT_SECONDS)(state) + float(named[1] if named else 0)


def _listed_context(client: openai.OpenAI, name: str) -> int | None:
    """None if the server does not tell. If it is down, the first question will say so."""
    try:
        listing = client.with_options(max_retries=0, timeout=CONNECT_SECONDS).models.with_raw_response.list()
        told = [
            row.get(key)
            for row in json.loads(listing.text)["data"]
            if row["id"] == name
            for key in CONTEXT_FIELDS
        ]
    except (openai.OpenAIError, ValueError, KeyError, TypeError):
        return None
    return next((tokens for tokens in told if isinstance(tokens, int) and tokens > 0), None)


def _ignores_schema(reply: Reply) -> bool:
    """Of a reply without the JSON that was asked for. One that kept to it and was cut off starts as JSON."""
    return bool(text := reply.text.strip()) and (reply.complete or not text.startswith("{"))
