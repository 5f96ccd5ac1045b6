"""What one run of the agent returns."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticSerializationError, to_jsonable_python

from apexflow.core.chat import ChatMessage, last_said
from apexflow.core.spend import Spend
from apexflow.core.values import Value, as_text
from apexflow.files.transcript import steps_of


def _text(given: object) -> str:
    if given is None:
        raise ValueError("it is None")
    try:
        text = given if isinstance(given, str) else as_text(to_jsonable_python(given))
    except PydanticSerializationError:
        raise ValueError("it is neither text nor JSON") from None
    # JSON can hold half of a surrogate pair, where a text was cut short. Parquet cannot.
    return text.encode(errors="replace").decode()


def _messages(given: object) -> Any:
    """What is no list of messages is left out, as it was before this field was read."""
    plain = to_jsonable_python(given, fallback=str) if isinstance(given, list | tuple) else ()
    return json.loads(_text([each for each in plain if isinstance(each, dict)]))


Text = Annotated[str, BeforeValidator(_text)]


class Result(Value):
    model_config = ConfigDict(extra="ignore")

    output: Text
    score: float | None = Field(None, ge=0, le=1, allow_inf_nan=False)
    feedback: Text | None = None
    actions: Text | None = None
    lesson: Text | None = None
    files: Annotated[tuple[Text, ...], BeforeValidator(lambda given: given or ())] = ()
    messages: Annotated[tuple[dict[str, Any], ...], BeforeValidator(_messages)] = ()
    """The whole run, for the writer."""
    spent: Spend = Field(Spend(), exclude=True)
    """What the agent took to make it, whether now or before it was cached. It is no part of any hash."""

    @model_validator(mode="before")
    @classmethod
    def _ends_with_its_output(cls, given: object) -> object:
        if isinstance(given, Mapping) and given.get("output") is None:
            told = steps_of(_messages(given.get("messages")))
            if any(step.role == "assistant" for step in told):
                return {**given, "output": last_said(told, "assistant") or ""}
        return given

    def added_to(self, asked: Sequence[ChatMessage]) -> list[ChatMessage]:
        """An agent may return all of its chat, with the prompt and examples that it got, or only what it
        added. A user may say the same thing twice, so only examples may come before the task."""
        told = [step for step in steps_of(self.messages) if step.role != "system"]
        lines, wanted = ([step.line for step in each if step.role != "system"] for each in (told, asked))
        for at in range(0, len(told), 2):
            if lines[at : at + len(wanted)] == wanted:
                return told[at + len(wanted) :]
            if [(step.role, step.calls) for step in told[at : at + 2]] != [("user", ()), ("assistant", ())]:
                break
        # It may have reworded the task's turns, as a template does. Their roles still line up.
        roles = [step.role for step in asked if step.role != "system"]
        return (
            told[len(roles) :] if roles[1:] and [step.role for step in told[: len(roles)]] == roles else told
        )


class Void(Result):
    """A run that would do nothing in production. It scores 0, whatever a scorer could find in its output."""


class Scored(Value):
    score: float
    feedback: str | None = None
