"""What one run of the agent returns."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

from apexflow.values import Value, as_text


def _text(given: object) -> str:
    if given is None:
        raise ValueError("it is None")
    return as_text(to_jsonable_python(given))


Text = Annotated[str, BeforeValidator(_text)]


class Result(Value):
    model_config = ConfigDict(extra="ignore")

    output: Text
    score: float | None = Field(None, ge=0, le=1, allow_inf_nan=False)
    feedback: Text | None = None
    actions: Text | None = None
    lesson: Text | None = None
    files: tuple[str, ...] = ()
