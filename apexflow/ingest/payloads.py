"""The chat or the plain words inside a logged request or response."""

import re
from typing import Any

from apexflow.core.chat import ChatMessage, last_said
from apexflow.core.values import as_text
from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.transcript import (
    ROLES,
    call,
    first_of,
    is_message,
    mapping,
    objects,
    prompt_of,
    role_of,
    steps_of,
)

CHAT_FIELDS = (
    *("messages", "contents", "new_message", "choices", "candidates", "generations", "message"),
    *("output", "input", "content", "body", "prompt", "inputs", "outputs", "kwargs", "args"),
    *("params", "request"),
)
ASKED_FIELDS = (
    *("input", "question", "query", "task", "prompt", "user_input"),
    *("message", "text", "inputs", "args"),
)
SYSTEM_FIELDS = (
    *("system", "system_prompt", "system_instruction", "systemInstruction", "instructions", "preamble"),
)
ENVELOPES = ("body", "params", "request", "kwargs", "instances", "inputBodyJson")
"""A request in a batch or a log, or as a client was given it."""
PROMPT_FIELDS = ("contents", "inputText", "input", "prompt", "message", "inputs")
SETTING = re.compile(
    r"(model|provider|anthropic)(id|name|version|options)?|system.*|instructions|preamble|chathistory|tool.*"
    r"|temperature|top[pk]|max.*tokens.*|stop.*|stream.*|seed|n|.*penalty|.*config|safetysettings|options"
    r"|parameters|(response)?format|reasoning.*|store|previousresponseid|metadata|user|images|think|text"
)
"""What a request to a model has beside its prompt."""
HUMAN = re.compile(r"\n\n(Human|Assistant):")
WHOLE_ANSWERS = ("output", "answer", "final_output", "response")
ANSWER_FIELDS = (*WHOLE_ANSWERS, "result", "text", "content", "outputs")
ABOUT_THE_RUN = re.compile(
    r"(user|session|thread|run|request|trace|conversation|message|chat|customer|tenant|invocation|uu)?id"
    r"|.*(time|timestamp|history|scratchpad|steps|reason|metadata|sources?|citations|version|edat)"
    r"|role|type|name|author|session|status|next|tags|model.*|provider|system.*|instructions|stop.*|user|tools"
)
"""What a framework or a service keeps beside the words of a request or an answer."""
DEEPEST = 8


def chat_in(value: Any, depth: int = DEEPEST) -> list[Any]:
    """The messages, however they are wrapped. Empty if there are none."""
    value = unpack(value)
    if is_message(value):
        return [value]
    if isinstance(value, list) and depth:
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:  # LangChain's ("user", "Hi")
            return [{"role": value[0], "content": value[1]}]
        return _items(value, depth)
    if isinstance(value, dict) and depth:
        return next(
            filter(None, (chat_in(value[name], depth - 1) for name in CHAT_FIELDS if name in value)), []
        )
    return []


def _items(items: list[Any], depth: int) -> list[Any]:
    """Among messages, an item of an unknown type is kept."""
    chats = [chat_in(item, depth - 1) for item in items]
    known = [item for item in items if is_message(item)]
    others = [item for item in objects(items) if known and "type" in item and item not in known]
    if any(item["type"] == "text" for item in others):  # These are the parts of one message.
        return [{"role": "user" if {*map(role_of, known)} == {"tool"} else "assistant", "content": items}]
    return [
        each
        for item, chat in zip(items, chats, strict=True)
        for each in chat or ([item] if item in others else [])
    ]


def request_in(value: Any, depth: int = DEEPEST) -> list[Any]:
    """The messages of a request to a model, also where its prompt is bare text."""
    fields = mapping(value)
    contents = unpack(fields.get("contents"))
    if any("parts" in each for each in objects(contents)):  # Gemini's turns need no role.
        return objects(contents)
    if messages := chat_in(value):
        return messages
    name = next((name for name in PROMPT_FIELDS if fields.get(name)), "")
    settings = sum(bool(SETTING.fullmatch(fold(key))) for key in fields)
    # A task's own fields may be called `model` and `prompt` too, but then it has others.
    if name and (2 * settings >= len(fields) or [*fields] in (["contents"], ["inputText"])):
        return [*map(_earlier, objects(fields.get("chat_history"))), *_prompt(fields[name])]
    inner = (each for name in ENVELOPES for each in objects(unpack(fields.get(name)))[:1] if depth)
    return next(filter(None, (request_in(each, depth - 1) for each in inner)), [])


def _prompt(prompt: Any) -> list[Any]:
    if isinstance(prompt, str) and len(turns := HUMAN.split(prompt)) > 3 and turns[1] == "Human":
        roles = ["system", *turns[1::2]]  # Anthropic's text completions
        return [{"role": role, "content": text} for role, text in zip(roles, turns[::2], strict=True)]
    is_words = isinstance(prompt, str | list) or (isinstance(prompt, dict) and "text" in prompt)
    return [{"role": "user", "content": [prompt] if isinstance(prompt, dict) else prompt}] if is_words else []


def _earlier(turn: dict[str, Any]) -> dict[str, Any]:
    """Of Cohere's chat."""
    return {"role": str(turn.get("role")).lower().removeprefix("chat"), "content": turn.get("message")}


def steps_in(value: Any, speaker: str) -> list[ChatMessage]:
    """A value that is no chat is one thing said by `speaker`."""
    if messages := request_in(value) if speaker == "user" else chat_in(value):
        steps = steps_of(messages)
    else:
        words = plain_words(value, ASKED_FIELDS if speaker == "user" else ANSWER_FIELDS)
        steps = [ChatMessage(speaker, words)] if words else []
    return [each for step in steps for each in _calls_said(step) or [step]]


def setup_in(request: Any) -> tuple[list[ChatMessage], Any]:
    """The system prompt and the tools that a request to a model has beside its messages."""
    fields = mapping(request)
    for name in (*ENVELOPES, "config", "toolConfig"):
        fields = mapping(fields.get(name)) | fields
    return prompt_of(first_of(fields, *SYSTEM_FIELDS)), first_of(fields, "tools", "functions")


def said_by(value: Any, speaker: str) -> str | None:
    return last_said(steps_in(value, speaker), speaker)


def plain_words(value: Any, fields: tuple[str, ...]) -> str:
    """The text under one of `fields`, or a request's only one. Failing that, or if other fields say more,
    all of it as JSON."""
    for _ in range(DEEPEST):
        inner = unpack(value := unquoted(value))
        if isinstance(inner, dict):
            inner = _main_field(inner, fields) or (_only(inner) if fields is ASKED_FIELDS else None)
        elif isinstance(inner, list):
            inner = inner[0] if len(inner) == 1 and fields is ASKED_FIELDS else None
        else:
            break
        if not isinstance(inner, str | list | dict):
            break
        value = inner
    return "" if unpack(value) in (None, {}, [], "null") else as_text(value).strip()


def _main_field(given: dict[str, Any], fields: tuple[str, ...]) -> Any:
    """None if its text is only a part, as a question is beside its options, or a result beside its unit."""
    main = first_of(given, *fields)
    if not isinstance(main, str) or (fields is ANSWER_FIELDS and first_of(given, *WHOLE_ANSWERS)):
        return main
    other_side = {*ASKED_FIELDS, *ANSWER_FIELDS} - {*fields}
    rest = (given[name] for name in given.keys() - other_side if not ABOUT_THE_RUN.fullmatch(fold(name)))
    return None if any(each != main and _is_text(each) for each in rest) else main


def _is_text(value: Any) -> bool:
    """Or a list of texts. Numbers are mostly settings, and a framework's own state is made of objects."""
    return any(item and isinstance(item, str) for item in (value if isinstance(value, list) else [value]))


def lacks_words(text: str, fields: tuple[str, ...]) -> bool:
    """Whether it is JSON with no text under one of `fields`, as a graph's whole state is."""
    return text.startswith(("{", "[")) and not isinstance(first_of(mapping(text), *fields), str)


def unquoted(value: Any) -> Any:
    """A string that was encoded as JSON, decoded."""
    is_quoted = isinstance(value, str) and value.startswith('"')
    items = unpack(f"[{value}]") if is_quoted else None
    return items[0] if isinstance(items, list) and len(items) == 1 else value


def _only(fields: dict[str, Any]) -> Any:
    if fields.get("args") == []:  # A decorator's record of a call with keywords
        return first_of(mapping(fields.get("kwargs")), *ASKED_FIELDS)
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
