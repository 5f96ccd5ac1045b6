"""JSON as models write it, and when two values are the same."""

import re

from pydantic import JsonValue

from apexflow.core.values import normalise
from apexflow.files.json_values import parse_json

FENCE = re.compile(r"```[a-zA-Z]*")


def parse_reply(text: str) -> JsonValue:
    """The whole text, or what its one code fence holds. None if that is not JSON."""
    parts = FENCE.split(text)
    for candidate in (text, *(parts[1:2] if len(parts) == 3 else ())):
        try:
            parsed: JsonValue = parse_json(candidate)
        except ValueError:
            continue
        return parsed
    return None


def same(one: JsonValue, other: JsonValue) -> bool:
    """Text is compared without regard to letter case and spacing. 1 is 1.0, but neither is true or "1"."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, str) and isinstance(other, str):
        return normalise(one) == normalise(other)
    return one == other and isinstance(one, bool) == isinstance(other, bool)
