"""JSON text as values, within limits that keep memory bounded."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from pydantic import JsonValue

from apexflow.core.errors import InputError
from apexflow.files.reading import Bad
from apexflow.files.text import NOT_UTF8, has_bad_bytes, open_text

MAX_NESTING = 100
MAX_VALUE = 100_000_000
"""Characters in one JSON value. The items of a top-level array each count as one."""
MAX_PARTS = 4_000_000
"""Commas and opening brackets in one value. Parsed, each takes up to 200 bytes."""
MAX_PYTHON_CELL = 2_000_000
"""Characters. Python's parser takes hundreds of bytes for each item."""
CHUNK = 2**20

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")
TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep. Flatten it or take it out."
TOO_LARGE = (
    f"one JSON value may have at most {MAX_VALUE // 10**6} MB and {MAX_PARTS:,} parts. Save the records as "
    "JSON Lines or as one array, which may be of any size."
)


def parse_json(text: str) -> Any:
    """Raises ValueError with the cause."""
    if len(text) > MAX_PARTS and _parts(text) > MAX_PARTS:
        raise ValueError(TOO_LARGE)
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(_cause(error)) from error
    return _shallow(value, text)


def unpack(value: Any) -> Any:
    """The list or object that a cell holds as JSON or Python text. Any other value is returned as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return parse_json(value)
        except ValueError:
            return _python_literal(value)
    return value


def stream_json(path: Path) -> Iterator[tuple[Any, bool]]:
    """Each value in the file, and whether it is an item of a top-level array. There may be several."""
    with open_text(path) as file:
        stream = _Stream(file)
        try:
            while stream.peek():
                if stream.take("["):
                    yield from ((item, True) for item in stream.items())
                else:
                    yield stream.value(), False
        except ValueError as error:
            raise InputError(f"{path.name}: {error}") from error


class _Stream:
    """Holds no more of the file than its next value needs."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at, self.lines_before = file, "", 0, 0

    def peek(self) -> str:
        while True:
            self.at = next(_SPACE.finditer(self.text, self.at)).end()
            if self.at < len(self.text) or not self._read_more():
                return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def items(self) -> Iterator[Any]:
        while not self.take("]"):
            yield self.value()
            if not self.take(",") and self.peek() != "]":
                error = json.JSONDecodeError("Expecting ',' or ']'", self.text, self.at)
                raise ValueError(_cause(error, self.lines_before))

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except (ValueError, RecursionError) as error:
                if _may_be_cut(error) and self._read_more():
                    continue
                raise ValueError(_cause(error, self.lines_before)) from error
            text, self.at = self.text[self.at : end], end
            return Bad(NOT_UTF8, text) if has_bad_bytes(text) else _shallow(value, text)

    def _read_more(self) -> bool:
        held = len(self.text) - self.at
        if not (more := self.file.read(max(CHUNK, min(held, MAX_VALUE - held)))):
            return False
        if held >= MAX_VALUE:
            raise ValueError(TOO_LARGE)
        self.lines_before += self.text.count("\n", 0, self.at)
        self.text, self.at = self.text[self.at :] + more, 0
        if _parts(self.text) > MAX_PARTS:
            raise ValueError(TOO_LARGE)
        return True


def _may_be_cut(error: Exception) -> bool:
    """Whether the fault may only be that the text ends in the middle of a string, a word or an escape."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or len(error.doc) - error.pos < 16


def _cause(error: Exception, lines_before: int | None = None) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "a number is too long to read. Put it in quotes."
    if has_bad_bytes(error.doc[error.pos : error.pos + 1]):
        return NOT_UTF8
    line = "" if lines_before is None else f"line {lines_before + error.lineno}, "
    return (
        f"this is not valid JSON ({error.msg}: {line}column {error.colno}). Correct it: JSON has no "
        "comments, code fences or single quotes, and every bracket must be closed."
    )


def _parts(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _shallow(value: Any, text: str) -> Any:
    if isinstance(value, list | dict) and text.count("[") + text.count("{") > MAX_NESTING:
        level = [value]
        for _ in range(MAX_NESTING):
            inner = (item.values() if isinstance(item, dict) else item for item in level)
            level = [child for item in inner for child in item if isinstance(child, list | dict)]
        if level:
            raise ValueError(TOO_DEEP)
    return value


def _python_literal(text: str) -> Any:
    """pandas saves a list or a dict in a CSV cell as Python prints it."""
    if text.endswith(("]", "}")) and len(text) <= MAX_PYTHON_CELL:
        not_literal = suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with not_literal, warnings.catch_warnings(action="ignore"):
            # NumPy prints ['a' 'b'], which Python reads as ['ab']. Printing it again shows the difference.
            if repr(value := ast.literal_eval(text)) == text:
                return parse_json(json.dumps(value))
    return text


def parse_whole(text: str) -> JsonValue:
    """None if the text is not JSON."""
    try:
        parsed: JsonValue = parse_json(text)
    except ValueError:
        return None
    return parsed
