"""A schema's regular expressions, rewritten in the small dialect that Ollama can hold a reply to.

Ollama does not refuse the rest: on as little as `\\d`, its model runner crashes.
"""

import re
from typing import Any

# A tab or a line break cannot stand as itself inside a JSON string.
SHORTHANDS = {"d": "0-9", "w": "A-Za-z0-9_", "s": " "}
ESCAPE = re.compile(r"\\(x[0-9A-Fa-f]{2}|.)")
PIECE = re.compile(rf"\[(?:\\.|[^\]\\])+\]|{ESCAPE.pattern}|\(\?(?::|P<\w+>)?|[$^]")


class _Inexpressible(Exception):
    pass


def runnable(schema: Any) -> Any:
    """The schema with each `pattern` rewritten, or left out where the dialect cannot say it."""
    if isinstance(schema, list):
        return [runnable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: runnable(value) for key, value in schema.items()}
    if isinstance(pattern := schema.get("pattern"), str):
        try:
            result["pattern"] = _rewrite(pattern)
        except _Inexpressible:
            del result["pattern"]
    return result


def _rewrite(pattern: str) -> str:
    if not (pattern.startswith("^") and pattern.endswith("$")):
        raise _Inexpressible
    return f"^{PIECE.sub(_piece, pattern[1:-1])}$"


def _piece(match: re.Match[str]) -> str:
    piece = match[0]
    if piece.startswith("["):
        return ESCAPE.sub(_in_brackets, piece)
    if piece.startswith("\\"):
        return f"[{_in_brackets(match)}]"
    if piece in ("(?", "^", "$"):
        raise _Inexpressible
    return "("


def _in_brackets(escape: re.Match[str]) -> str:
    name = escape[1]
    if name in SHORTHANDS:
        return SHORTHANDS[name]
    if len(name) > 1:
        return escape[0]
    if name.isalnum() or not name.isascii():
        raise _Inexpressible
    return f"\\x{ord(name):02x}"
