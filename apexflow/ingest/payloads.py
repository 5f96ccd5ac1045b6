"""The chat or the plain words inside a logged request or response."""

from typing import Any

from apexflow.core.chat import ChatMessage, last_said
from apexflow.core.values import as_text
from apexflow.files.json_values import unpack
from apexflow.files.transcript import ROLES, call, first_of, is_message, mapping, prompt_of, steps_of

CHAT_FIELDS = (
    *("messages", "contents", "new_message", "choices", "candidates", "generations", "message"),
    *("output", "input", "content", "body", "prompt", "inputs", "outputs", "kwargs", "args"),
)
ASKED_FIELDS = (
    *("input", "question", "query", "task", "prompt", "user_input"),
    *("message", "text", "inputs", "args"),
)
SYSTEM_FIELDS = ("system", "system_prompt", "system_instruction", "systemInstruction", "instructions")
ANSWER_FIELDS = ("output", "answer", "final_output", "response", "result", "text", "content", "outputs")
DEEPEST = 8


def chat_in(value: Any, depth: int = DEEPEST) -> list[Any]:
    """The messages, however they are wrapped. Empty if there are none."""
    value = unpack(value)
    if is_message(value):
        return [value]
    if isinstance(value, list) and depth:
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:  # LangChain's ("user", "Hi")
            return [{"role": value[0], "content": value[1]}]
        return [message for item in value for message in chat_in(item, depth - 1)]
    if isinstance(value, dict) and depth:
        return next(
            filter(None, (chat_in(value[name], depth - 1) for name in CHAT_FIELDS if name in value)), []
        )
    return []


def steps_in(value: Any, speaker: str) -> list[ChatMessage]:
    """A value that is no chat is one thing said by `speaker`."""
    if messages := chat_in(value):
        steps = steps_of(messages)
    else:
        words = plain_words(value, ASKED_FIELDS if speaker == "user" else ANSWER_FIELDS)
        steps = [ChatMessage(speaker, words)] if words else []
    return [each for step in steps for each in _calls_said(step) or [step]]


def setup_in(request: Any) -> tuple[list[ChatMessage], Any]:
    """The system prompt and the tools that a request to a model has beside its messages."""
    fields = mapping(request)
    for name in ("body", "kwargs", "config", "toolConfig"):
        fields = mapping(fields.get(name)) | fields
    return prompt_of(first_of(fields, *SYSTEM_FIELDS)), first_of(fields, "tools", "functions")


def said_by(value: Any, speaker: str) -> str | None:
    return last_said(steps_in(value, speaker), speaker)


def plain_words(value: Any, fields: tuple[str, ...]) -> str:
    """The text under one of `fields`, or a request's only one. Failing that, all of it as JSON."""
    for _ in range(DEEPEST):
        inner = unpack(value := unquoted(value))
        if isinstance(inner, dict):
            inner = first_of(inner, *fields) or (_only(inner) if fields is ASKED_FIELDS else None)
        elif isinstance(inner, list):
            inner = inner[0] if len(inner) == 1 and fields is ASKED_FIELDS else None
        else:
            break
        if not isinstance(inner, str | list | dict):
            break
        value = inner
    return "" if unpack(value) in (None, {}, [], "null") else as_text(value).strip()


def unquoted(value: Any) -> Any:
    """A string that was encoded as JSON, decoded."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    items = unpack(f"[{value}]") if is_quoted else None
    return items[0] if isinstance(items, list) and len(items) == 1 else value


def _only(fields: dict[str, Any]) -> Any:
    return next(iter(fields.values())) if len(fields) == 1 else None


def _calls_said(step: ChatMessage) -> list[ChatMessage]:
    """Some frameworks log a model's calls as its text."""
    listed = unpack(step.text) if step.role == "assistant" else None
    items = listed if isinstance(listed, list) else [listed]
    calls = [item for item in items if isinstance(item, dict) and ("function" in item or "tool.name" in item)]
    return [
        call(each["tool.name"], each.get("tool.args"))
        if "tool.name" in each
        else steps_of([{"role": "assistant", "tool_calls": [each]}])[0]
        for each in calls
    ]
