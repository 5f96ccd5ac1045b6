"""What one run of the agent returns."""

from typing import Annotated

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


Text = Annotated[str, BeforeValidator(_text)]


class Result(Value):
    model_config = ConfigDict(extra="ignore")

    output: Text
    score: float | None = Field(None, ge=0, le=1, allow_inf_nan=False)
    feedback: Text | None = None
    actions: Text | None = None
    lesson: Text | None = None
    files: Annotated[tuple[Text, ...], BeforeValidator(lambda given: given or ())] = ()


class Scored(Value):
    score: float
    feedback: str | None = None
