"""How a request is put to one endpoint. It is learned from what the endpoint refuses, not from its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

from apexflow.core.model import ChatRequest, Message
from apexflow.models.schemas import Form

OPTIONAL = ("temperature", "seed")
LIMIT, NEWER_LIMIT = "max_tokens", "max_completion_tokens"
"""OpenAI's reasoning models refuse the first, and some other servers ignore the second."""
REMOVABLE = (*OPTIONAL, LIMIT, NEWER_LIMIT, "response_format")
"""None of these can be false, so in `extra` that value is free to mean that the field is left out."""
ABOUT_SCHEMA = re.compile(r"response.?format|schema|structured|grammar", re.I)
ABOUT_LIMIT = re.compile(r"max_?(completion_?|output_?)?tokens", re.I)
SAFE_LIMIT = 4096
"""Many models write far less than their context holds, and refuse a limit beyond that. All take this one."""
UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Gemini wants each earlier call to bear its signature, and takes this for one that came from a log."""


class Hold(IntEnum):
    """How a reply is held to its schema, the firmest first."""

    WHOLE = 0
    PORTABLE = 1
    WORDS = 2


@dataclass(frozen=True)
class Dialect:
    hold: Hold
    limit: str = LIMIT
    refused: frozenset[str] = frozenset()
    most: int | None = None
    """A limit that the endpoint takes, once it has refused a higher one."""
    signs: bool = False
    tells: bool = False
    """Whether the prompt gives the schema too, since the endpoint took it and did not keep to it."""

    @classmethod
    def first(cls, url: str, extra: Mapping[str, Any]) -> Self:
        """Plain HTTP is a server of the owner's, where a small model needs every pattern to be enforced."""
        hold = Hold.PORTABLE if url.lower().startswith("https:") else Hold.WHOLE
        return cls(
            Hold.WORDS if _removes(extra, "response_format") else hold,
            NEWER_LIMIT if extra.get(NEWER_LIMIT) else LIMIT,
        )

    def request(self, asked: ChatRequest, limit: int, form: Form | None) -> dict[str, Any]:
        sampling = {"temperature": asked.temperature, **({"seed": asked.seed} if asked.temperature else {})}
        request: dict[str, Any] = {
            "messages": (messages := self.messages(asked)),
            self.limit: min(limit, self.most or limit),
        }
        request |= {name: value for name, value in sampling.items() if name not in self.refused}
        request |= {"tools": list(asked.tools)} if asked.tools else {}
        if form is None:
            return request
        schema, is_all = None, False
        if self.hold is not Hold.WORDS:
            schema, is_all = (form.whole, True) if self.hold is Hold.WHOLE else form.portable()
        if schema:
            strict = {"name": "reply", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": strict}
        return request if is_all and not self.tells else request | {"messages": form.told(messages)}

    def messages(self, asked: ChatRequest) -> list[Message]:
        return [
            {**turn, "tool_calls": [UNSIGNED | call for call in turn["tool_calls"]]}
            if self.signs and turn.get("tool_calls")
            else turn
            for turn in asked.messages
        ]

    def after(self, complaint: str, fields: Mapping[str, Any]) -> Self:
        """Without whichever of our `fields` a refusal names. The same dialect if it names none."""
        if "thought_signature" in complaint:
            return replace(self, signs=True)
        if named := {
            name for name in OPTIONAL if name in fields and re.search(rf"\b{name}\b", complaint, re.I)
        }:
            return replace(self, refused=self.refused | named)
        if LIMIT in fields and NEWER_LIMIT in complaint:
            return replace(self, limit=NEWER_LIMIT)
        if fields.get(self.limit, 0) > SAFE_LIMIT and ABOUT_LIMIT.search(complaint):
            return replace(self, most=max(fields[self.limit] // 2, SAFE_LIMIT))
        if "response_format" in fields and ABOUT_SCHEMA.search(complaint):
            return replace(self, hold=Hold(self.hold + 1))
        return self


def with_extra(request: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in {**request, **extra}.items() if not _removes(extra, name)}


def _removes(extra: Mapping[str, Any], name: str) -> bool:
    return name in REMOVABLE and extra.get(name) is False
