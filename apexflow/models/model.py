"""What the rest of the product knows of a language model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from apexflow.values import Value

Message = dict[str, Any]
"""A chat turn, with `role` and `content`."""
Answer = TypeVar("Answer", bound=BaseModel)

DEFAULT_MODEL = "qwen3:4b-instruct-2507-q4_K_M"
TOKENS_PER_TURN = 6


class Usage(Value):
    """What a call took."""

    input_tokens: int = 0
    output_tokens: int = 0
    """Reasoning included."""
    reasoning_tokens: int = 0
    seconds: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: amount + getattr(other, name) for name, amount in self})


class Reply(Value):
    text: str
    complete: bool = True
    """False when the model was stopped before the end of its answer."""
    usage: Usage = Usage()


class Model(Protocol):
    @property
    def digest(self) -> str:
        """Changes whenever the same request could get another reply."""

    @property
    def context(self) -> int:
        """The tokens that prompt and reply may take together."""

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Reply:
        """`max_tokens` is the room for the answer. A model that reasons first gets room beyond it.

        Raises OutageError when no reply can be had, and InputError when the prompt cannot fit.
        """


def count_tokens(text: str) -> int:
    """An estimate that errs high, since Ollama has no tokenizer endpoint."""
    return math.ceil(len(text.encode(errors="replace")) / 3)


def chat_tokens(messages: Sequence[Message]) -> int:
    return sum(count_tokens(message["content"]) + TOKENS_PER_TURN for message in messages)


def ask(
    model: Model,
    messages: Sequence[Message],
    answer: type[Answer],
    *,
    max_tokens: int,
    temperature: float = 0.0,
    seed: int = 0,
) -> Answer | None:
    """One call, held to a schema. A reply that is cut off or malformed gives None."""
    reply = model.chat(
        messages, max_tokens=max_tokens, schema=answer.model_json_schema(), temperature=temperature, seed=seed
    )
    try:
        return answer.model_validate_json(reply.text) if reply.complete else None
    except ValidationError:
        return None
