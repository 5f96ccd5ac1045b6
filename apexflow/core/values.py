"""Frozen typed values, and the hashes that identify them. Hashes are stored, so they may never change."""

import hashlib
import json
import unicodedata
from operator import not_
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue
from pydantic_core import to_jsonable_python

# Editors and phones curl quotes as they are typed.
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\x00", "''\"\" ")
GAP = "..."


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Section(Value):
    """A table of apexflow.toml."""

    model_config = ConfigDict(allow_inf_nan=False)


def added_later(default: object) -> Any:
    """A field that is written only when it is set, so that readers who do not know it never meet it idle."""
    return Field(default, exclude_if=not_)


def digest(*parts: object) -> str:
    """A hash of content. Fields at their default are left out, so a field added later changes no hash."""
    plain = [
        part.model_dump(mode="json", exclude_defaults=True) if isinstance(part, BaseModel) else part
        for part in parts
    ]
    text = json.dumps(plain, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    """A seed that depends only on its parts, and fits the 32 signed bits that model servers take."""
    return int(digest(*parts), 16) % 2**31


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPED).casefold().split())


def input_hash(text: str) -> str:
    """What makes two inputs the same one, whatever their letter case and spacing."""
    return hashlib.sha256(normalise(text).encode(errors="replace")).hexdigest()[:24]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, size: int) -> str:
    """The text on one line, in at most `size` bytes."""
    line = " ".join(text.split())
    if len(line.encode(errors="replace")) <= size:
        return line
    if size <= len(GAP):
        return ""
    start = line.encode(errors="replace")[: size - len(GAP)].decode(errors="ignore")
    return start + GAP
