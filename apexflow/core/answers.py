"""Finds the JSON in a reply that no schema held: in a code fence, or amid prose."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

SEARCHED = 200_000
"""The characters at the end of a reply that are searched. The search can take quadratic time."""


def object_in(text: str, schema: Mapping[str, Any]) -> str | None:
    """The last JSON object that has the schema's required keys: drafts and quotations come earlier."""
    required = set(schema.get("required", ()))

    fitting = [written for written, value in _objects(text[-SEARCHED:]) if required <= value.keys()]
    return fitting[-1] if fitting else None


def _objects(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    decoder, end = json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield text[start:end], value
