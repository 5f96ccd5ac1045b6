"""What the rest of the product knows of a language model."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from apexflow.core.answers import object_in
from apexflow.core.errors import ApexflowError, InputError
from apexflow.core.spend import Price, Spend, known_sum
from apexflow.core.tools import Tool
from apexflow.core.values import Value, added_later, digest

Message = dict[str, Any]
"""A chat turn, with `role` and `content`."""
Answer = TypeVar("Answer", bound=BaseModel)

DEFAULT_MODEL = "qwen3:4b-instruct-2507-q4_K_M"
TOKENS_PER_TURN = 6
BYTES_PER_TOKEN = 3


class Usage(Value):
    """What a call took."""

    input_tokens: int = 0
    output_tokens: int = 0
    """Reasoning included."""
    reasoning_tokens: int = 0
    seconds: float = 0
    estimated: bool = False
    """True when the tokens were counted by their length, because the server gave no counts."""
    money: float | None = None
    """As the server reported it."""

    def __add__(self, other: "Usage") -> "Usage":
        sums = {name: known_sum(amount, getattr(other, name)) for name, amount in self}
        return Usage(**sums | {"estimated": self.estimated or other.estimated})

    def at(self, price: Price | None) -> Spend:
        """No call is free of tokens, so none at all means that they are unknown."""
        known = self.input_tokens or self.output_tokens
        read, written = (self.input_tokens, self.output_tokens) if known else (None, None)
        return Spend.of_call(read, written, self.money, self.seconds).at(price)


class Reply(Value):
    text: str
    complete: bool = True
    """False when the model was stopped before the end of its answer."""
    usage: Usage = Usage()
    called_none: bool = added_later(default=False)
    """True when its server was sent tools, and reported no call."""

    @property
    def is_blank(self) -> bool:
        """Stopped before the answer began."""
        return not (self.complete or self.text.strip())


class NoAnswer(InputError):
    """The model declined this one question, or gave nothing. Other questions may still be answered."""


def paid_for(error: ApexflowError, usage: Usage) -> ApexflowError:
    """The error, carrying what the call took all the same."""
    vars(error)["usage"] = usage
    return error


def usage_of(error: ApexflowError) -> Usage:
    return getattr(error, "usage", Usage())


class ChatRequest(NamedTuple):
    messages: Sequence[Message]
    max_tokens: int
    """The room for the answer. A model that reasons first gets room beyond it."""
    schema: Mapping[str, Any] | None
    temperature: float
    seed: int
    tools: Sequence[Tool] = ()
    """In OpenAI's form. If the model calls any, the reply's text is those calls: see `calls_as_text`."""

    @property
    def tokens(self) -> int:
        return chat_tokens(self.messages, self.tools)

    def key(self, model: "Model") -> str:
        """For the cache. At temperature 0 the seed changes nothing, so a repeat is free."""
        *parts, tools = self._replace(seed=self.seed if self.temperature else 0)
        # A kept reply must not stand in if it lacks `called_none`, or had no room for a label's wrapper.
        if tools:
            parts += [tools, "called_none"]
        if self.schema and self.schema.get("type") != "object":
            parts.append("wrapper")
        return digest(model.digest, *parts)


class Model(ABC):
    name: str
    digest: str
    """Changes whenever the same request could get another reply."""
    context: int
    """The tokens that prompt and reply may take together."""
    price: Price | None = None

    @abstractmethod
    def answer(self, request: ChatRequest) -> Reply:
        """Raises OutageError when no reply can be had, InputError when the prompt cannot fit, or NoAnswer."""

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
        tools: Sequence[Tool] = (),
    ) -> Reply:
        return self.answer(ChatRequest(messages, max_tokens, schema, temperature, seed, tools))

    def named(self, name: str | None) -> "Model":
        """Itself, or another that the agent may run on."""
        if name in (None, self.name):
            return self
        raise InputError(f"The model {name} is not among `models` under [agent]. List it there.")

    def check_fit(self, request: ChatRequest) -> None:
        if request.tokens + request.max_tokens > self.context:
            raise self.too_long(request)

    def too_long(self, request: ChatRequest) -> InputError:
        return InputError(
            f"A prompt of about {request.tokens:,} tokens does not fit the "
            f"{self.context:,}-token context of {self.name}. "
            "Shorten it, or raise `context` under [model] if the model allows."
        )


class Wrapper(Model):
    """A model that stands in for another, and passes requests on to it."""

    def __init__(self, model: Model) -> None:
        self.model, self.name, self.digest, self.context = model, model.name, model.digest, model.context
        self.price = model.price

    def answer(self, request: ChatRequest) -> Reply:
        return self.model.answer(request)


def count_tokens(text: str) -> int:
    """An estimate that errs high, since Ollama has no tokenizer endpoint."""
    return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def chat_tokens(messages: Sequence[Message], tools: Sequence[Tool] = ()) -> int:
    beside = filter(None, (tools, *(message.get("tool_calls") for message in messages)))
    words = sum(count_tokens(message["content"] or "") + TOKENS_PER_TURN for message in messages)
    return words + sum(count_tokens(json.dumps(each, ensure_ascii=False)) for each in beside)


def ask(
    model: Model, messages: Sequence[Message], answer: type[Answer], *, max_tokens: int, seed: int = 0
) -> Answer | None:
    """One call, held to a schema. A reply that is cut off or malformed gives None."""
    schema = answer.model_json_schema()
    return answer_in(model.chat(messages, max_tokens=max_tokens, schema=schema, seed=seed), answer)


def answer_in(reply: Reply, answer: type[Answer]) -> Answer | None:
    try:
        found = object_in(reply.text, answer.model_json_schema()) if reply.complete else None
        return answer.model_validate_json(found or "")
    except ValidationError:
        return None
