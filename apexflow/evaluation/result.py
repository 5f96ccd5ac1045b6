"""What one run of the agent returns."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticSerializationError, to_jsonable_python

from apexflow.core.values import Value, as_text


def _text(given: object) -> str:
    if given is None:
        raise ValueError("it is None")
    try:
        text = given if isinstance(given, str) else as_text(to_jsonable_python(given))
    except PydanticSerializationError:
        raise ValueError("it is neither text nor JSON") from None
    # JSON can hold half of a surrogate pair, where a text was cut short. Parquet cannot.
    return text.encode(errors="replace").decode()


def _messages(given: object) -> object:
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


class Scored(Value):
    score: float
    feedback: str | None = None
