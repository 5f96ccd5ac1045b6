"""The messages of a conversation. A step is a message that holds one thing: words, a call or a result."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import JsonValue

ROLES = ("system", "user", "assistant", "tool")
NOTE = "note"
"""The role of a line of free text that does not say whose it is."""
_LINE = re.compile(
    r"call (?P<called>[^(]*[^\s(])\((?P<written>.*?)\)?"
    r"|(?:(?P<role>user|assistant)|result (?P<name>[^:]+)): (?P<text>.*)"
)


class ToolCall(NamedTuple):
    name: str
    written: str = ""
    """The arguments as the model wrote them."""
    id: str = ""

    @property
    def arguments(self) -> JsonValue:
        """As JSON values. Those that are not JSON, such as a patch, stay text."""
        try:
            parsed: JsonValue = json.loads(self.written or "{}", strict=False)
        except (ValueError, RecursionError):
            return self.written
        return parsed

    def as_json(self) -> dict[str, JsonValue]:
        """As task files and scorers have it."""
        return {"name": self.name, "arguments": self.arguments}


class ChatMessage(NamedTuple):
    role: str
    """One of system, user, assistant and tool; or else error, `NOTE` or a third party's name."""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    name: str = ""
    """The tool that gave this result, or where this error arose."""
    call_id: str = ""
    """The call that this result answers."""

    @classmethod
    def from_openai(cls, turn: Mapping[str, Any]) -> "ChatMessage":
        """Undoes `to_openai`. For a chat from elsewhere, see `files.transcript`."""
        calls = tuple(
            ToolCall(each["function"]["name"], each["function"]["arguments"], each["id"])
            for each in turn.get("tool_calls", ())
        )
        return cls(
            turn["role"], turn["content"] or "", calls, turn.get("name", ""), turn.get("tool_call_id", "")
        )

    def to_openai(self) -> dict[str, Any]:
        calls = [
            {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.written}}
            for each in self.calls
        ]
        extra = {"tool_calls": calls, "name": self.name, "tool_call_id": self.call_id}
        content = self.text or (None if calls else "")
        return {"role": self.role, "content": content} | {key: value for key, value in extra.items() if value}

    @property
    def tool(self) -> str:
        """The tool that a step calls, or whose result it is."""
        return self.calls[0].name if self.calls else self.name

    @property
    def line(self) -> str:
        """A step as it is shown. Keys are made of these lines, so their form may never change."""
        if self.role == NOTE:
            return self.text
        if self.calls:
            return " ".join(f"call {self.tool}({self.calls[0].written})".split())
        speaker = f"{'result' if self.role == 'tool' else self.role} {self.name}".strip()
        return " ".join(f"{speaker}: {self.text}".split())


def lines_of(steps: Iterable[ChatMessage]) -> str:
    return "\n".join(step.line for step in steps if step.role != "system")


def steps_from_lines(text: str) -> list[ChatMessage]:
    return [_step(line) for line in map(str.strip, text.splitlines()) if line]


def _step(line: str) -> ChatMessage:
    if not (parts := _LINE.fullmatch(line)):
        return ChatMessage(NOTE, line)
    if parts["called"]:
        return ChatMessage("assistant", calls=(ToolCall(parts["called"], parts["written"]),))
    return ChatMessage(parts["role"] or "tool", parts["text"], name=parts["name"] or "")


def last_said(steps: Iterable[ChatMessage], role: str) -> str | None:
    return next((step.text for step in reversed([*steps]) if step.role == role and step.text), None)


def since_user(steps: list[ChatMessage]) -> list[ChatMessage]:
    asked = max((at for at, step in enumerate(steps) if step.role == "user"), default=-1)
    return steps[asked + 1 :]


def joined(steps: Iterable[ChatMessage]) -> tuple[ChatMessage, ...]:
    """As a model's server takes them: calls with the words before them, and ids that tie results to calls."""
    messages: list[ChatMessage] = []
    waiting: dict[str, str] = {}
    for number, step in enumerate(steps):
        if step.calls:
            name, written, given = step.calls[0]
            call = ToolCall(name, written or "{}", given or f"call_{number}")
            waiting[call.id] = name
            said = (
                messages.pop() if messages and messages[-1].role == "assistant" else ChatMessage("assistant")
            )
            messages.append(said._replace(calls=(*said.calls, call)))
        elif step.role == "tool" and step.call_id not in waiting:
            fitting = (each for each, name in waiting.items() if step.name in (name, "tool"))
            messages.append(step._replace(call_id=next(fitting, step.call_id)))
        else:
            messages.append(step)
        waiting.pop(messages[-1].call_id, None)
    return tuple(messages)


def split(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Undoes `joined`."""
    steps = []
    for message in messages:
        if message.text or not message.calls:
            steps.append(message._replace(calls=()) if message.calls else message)
        steps += [ChatMessage("assistant", calls=(call,)) for call in message.calls]
    return steps
