"""A logged conversation, and the tools on offer in it, as a trace holds them: whole and redacted."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from apexflow.core.chat import ChatMessage, ToolCall, joined, last_said, lines_of
from apexflow.core.redaction import MARKS, redact
from apexflow.core.tools import SCHEMAS
from apexflow.core.trace import Trace
from apexflow.files.json_values import unpack
from apexflow.files.transcript import Fields, first_of, mapping, objects

_STRING_OR_MARK = re.compile(rf'"(?:[^"\\]|\\.)*"|({"|".join(map(re.escape, MARKS))})')


class Conversation(NamedTuple):
    opening: Sequence[ChatMessage] = ()
    """The steps up to the request, and that."""
    steps: Sequence[ChatMessage] = ()
    tools: Any = None


def columns_of(steps: Sequence[ChatMessage], tools: Any = None) -> Fields:
    """The columns `task`, `actions` and `output` of a chat, and under `chat` all of it."""
    start = next((at + 1 for at, step in enumerate(steps) if step.role == "user"), 0)
    return {
        "task": steps[start - 1].text if start else None,
        "actions": lines_of(steps[start:]) or None,
        "output": last_said(steps[start:], "assistant"),
        "chat": Conversation(steps[:start], steps[start:], tools),
    }


def with_chat(trace: Trace, chat: Conversation) -> Trace:
    """Where the log has the request or the reply beside the chat, that is put in its place."""
    opening = [*map(redacted_step, chat.opening)]
    steps = [*map(redacted_step, chat.steps)]
    is_asked = any(step.role == "user" for step in opening)
    whole = trace.whole(opening, steps if steps or is_asked else trace.steps)
    is_told = is_asked and steps and lines_of(steps) == trace.actions
    return trace.model_copy(
        update={
            "messages": joined(whole),
            "tools": _tools(json.dumps(chat.tools, default=str)) if chat.tools else (),
            "steps_at": (len(opening), len(opening) + len(steps)) if is_told else None,
        }
    )


def redacted_step(step: ChatMessage) -> ChatMessage:
    """Some secrets show only on one line, or after the tool's name. Such a step loses its line breaks."""
    if step.calls:
        name, written, given = step.calls[0]
        written = _hide_in_json(written)
        if (hidden := _hide_in_json(line := " ".join(written.split()))) != line:
            written = hidden
        return step._replace(calls=(ToolCall(_hide(name), written, _hide(given)),))
    if step.role == "system":
        return _redacted_prompt(step.text)
    step = ChatMessage(_hide(step.role), _hide(step.text), (), _hide(step.name), _hide(step.call_id))
    line = step.line
    return step if (hidden := redact(line)) == line else step._replace(text=hidden.partition(": ")[2])


@lru_cache(maxsize=16)
def _redacted_prompt(text: str) -> ChatMessage:
    return ChatMessage("system", redacted_step(ChatMessage("user", text)).text)


def _hide(text: str) -> str:
    """JSON can hold half of a surrogate pair. Parquet cannot."""
    return text and redact(text if text.isascii() else text.encode(errors="replace").decode())


def _hide_in_json(text: str) -> str:
    """A number that is hidden becomes a string, so that JSON stays JSON."""
    if (hidden := _hide(text)) == text or not text.startswith(("{", "[")):
        return hidden
    return _STRING_OR_MARK.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], hidden)


@lru_cache(maxsize=16)
def _tools(logged: str) -> tuple[Fields, ...]:
    """In OpenAI's form. A bare name, or a record of a call, is no definition and is left out."""
    listed = unpack(json.loads(logged))
    tools = []
    for each in objects([*map(unpack, listed)] if isinstance(listed, list) else listed):
        for tool in objects(first_of(each, "function_declarations", "functionDeclarations") or each):
            fields = mapping(first_of(tool, "function", "toolSpec")) or tool
            name = first_of(fields, "name", "title")
            about = fields.get("description")
            schema = mapping(first_of(fields, *SCHEMAS))
            if (
                name
                and (about or schema or "function" in (tool.get("type"), *tool))
                and "arguments" not in fields
            ):
                hidden = _hide_in_json(json.dumps(mapping(schema.get("json")) or schema, ensure_ascii=False))
                function = {"name": _hide(str(name)), "description": _hide(str(about or ""))}
                tools.append({"type": "function", "function": function | {"parameters": mapping(hidden)}})
    return tuple(tools)
