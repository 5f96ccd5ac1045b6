"""A JSON schema in the forms in which it can be put to a model: whole, portable, or in words."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from apexflow.core.answers import object_in
from apexflow.core.contract import SCALARS
from apexflow.core.model import Message

Schema = dict[str, Any]
WRAPPER = "answer"
"""Hosted services hold a reply only to the schema of an object."""
DEFINITIONS = ("$defs", "definitions")
PORTABLE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "description"}
IDLE = {"title", "default", "$schema", "$ref", *DEFINITIONS}
"""Keywords that the portable form can do without, and lose nothing."""
DEEPEST = 10


class _NotPortable(Exception):
    pass


@dataclass(frozen=True)
class Form:
    """The form that an answer must have."""

    given: Mapping[str, Any]

    @property
    def whole(self) -> Schema:
        inner = dict(self.given)
        if not self.is_wrapped:
            return inner
        definitions = {key: inner.pop(key) for key in DEFINITIONS if key in inner}
        return {**_closed({WRAPPER: inner}), **definitions}

    def portable(self) -> tuple[Schema | None, bool]:
        """The part that the strict mode of every hosted service takes, and whether that is all of it.

        None for a schema with an optional field, an open object or recursion, which strict modes refuse.
        """
        lost: set[str] = set()
        try:
            return _portable(self.whole, self.whole, lost, 0), not lost
        except _NotPortable:
            return None, False

    def told(self, messages: Sequence[Message]) -> list[Message]:
        """The chat with the schema in words: in the system turn if there is one, or else in the last."""
        words = (
            f"Reply with one JSON object and nothing else. It must fit this JSON schema:\n{_json(self.whole)}"
        )
        turns, at = list(messages), 0 if messages[0]["role"] == "system" else -1
        turns[at] = {**turns[at], "content": f"{turns[at]['content']}\n\n{words}"}
        return turns

    def shown(self, messages: Sequence[Message]) -> list[Message]:
        """The chat with its examples' answers as the reply must be. A small model that is shown one form
        and held to another no longer follows the examples."""
        return [_wrapped(turn) if self.is_wrapped else turn for turn in messages]

    def answer_in(self, text: str) -> str | None:
        """The JSON alone, as a model that was held to the given schema would write it."""
        found = object_in(text, self.whole)
        return _json(json.loads(found)[WRAPPER]) if found and self.is_wrapped else found

    @property
    def is_wrapped(self) -> bool:
        return self.given.get("type") != "object"


def _wrapped(turn: Message) -> Message:
    """An example's answer is JSON. The turns of a real chat are words, and stay as they are."""
    if turn["role"] == "assistant":
        with suppress(ValueError, TypeError, RecursionError):
            return {**turn, "content": _json({WRAPPER: json.loads(turn["content"])})}
    return turn


def _portable(schema: object, root: Schema, lost: set[str], depth: int) -> Schema:
    if not isinstance(schema, dict) or depth > DEEPEST:
        raise _NotPortable
    lost.update(schema.keys() - PORTABLE - IDLE)

    def inner(part: object) -> Schema:
        return _portable(part, root, lost, depth + 1)

    def any_of(parts: Sequence[object]) -> Schema:
        distinct = list({_json(each): each for each in map(inner, parts)}.values())
        return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    kept = {key: schema[key] for key in ("description",) if key in schema}
    match schema:
        case {"$ref": str(path)}:
            section, _, name = path.removeprefix("#/").partition("/")
            return inner(root[section].get(name) if section in DEFINITIONS and section in root else None)
        case {"anyOf": [_, *_] as parts} if "type" not in schema:
            return kept | any_of(parts)
        case {"type": "object", "properties": dict(fields)} if set(schema.get("required", ())) == set(fields):
            if not fields or schema.get("additionalProperties"):
                raise _NotPortable
            return kept | _closed({name: inner(field) for name, field in fields.items()})
        case {"type": "array", "prefixItems": [_, *_] as parts} if "items" not in schema:
            return kept | {"type": "array", "items": any_of(parts)}
        case {"type": "array", "items": items} if "prefixItems" not in schema:
            return kept | {"type": "array", "items": inner(items)}
        case {"enum": [_, *_] as choices} if all(isinstance(choice, str) for choice in choices):
            return kept | {"type": "string", "enum": list(choices)}
        case {"type": str(kind)} if kind in SCALARS:
            lost.update(schema.keys() & {"enum", "anyOf"})
            return kept | {"type": kind}
    raise _NotPortable


def _closed(fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
