"""A logged chat as steps.

Reads the messages of OpenAI (chat and responses), Anthropic, Gemini, Bedrock, Vercel, LangChain, ShareGPT
and OpenTelemetry. They differ in little but the names of their fields.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from apexflow.core.chat import NOTE, ChatMessage, ToolCall
from apexflow.core.values import as_text
from apexflow.files.json_values import unpack
from apexflow.files.names import fold

ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "agent", "bot", "gemini"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolresult", "toolresponse", "observation"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("info", "reasoning"), "hidden"),
}
CALLS = {
    *("tooluse", "toolcall", "functioncall", "customtoolcall", "localshellcall", "websearchcall"),
    *("servertooluse", "mcptooluse", "servertoolcall", "invalidtoolcall", "executablecode", "mcpcall"),
    *("shellcall", "filesearchcall", "codeinterpretercall", "imagegenerationcall", "toolsearchcall"),
}
RESULTS = {
    *("toolresult", "toolcallresponse", "functionresponse", "functioncalloutput", "customtoolcalloutput"),
    *("servertoolcallresponse", "localshellcalloutput", "toolsearchoutput", "codeexecutionresult"),
    *("toolerror", "toolresponse"),
}
"""Providers keep adding kinds. Any other is known by how its type ends, and by the id of a call."""
CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId")
UNSAID = {"thinking", "reasoning", "redactedthinking", "blob", "uri", "file", *CALLS, *RESULTS}
NO_STEP = re.compile(
    r"(input|output|inline)?(text|image|audio|video|file|document|data)(url|data|file|reference|metadata)?"
    r"|(redacted)?(thinking|reasoning|thought).*|source.*|step(start|finish)|.*reference|compaction.*|refusal"
    r"|blob|uri|binary|(ghost)?snapshot|patch|containerupload|cachepoint|mcplisttools|encryptedcontent|message"
)
"""Words, which `text_of` reads, and what is left out: media, hidden reasoning, citations and marks."""
NOTED = re.compile(r"(mcp|tool)approval(request|response)|searchresult|subtask|agent|retry")
"""Known kinds that are neither words nor calls."""
UNKNOWN = "unknown part "
"""How the note that keeps a part of an unknown type starts."""
_OPAQUE = re.compile(r'"(?:data:[^",]{0,99},)?[A-Za-z0-9+/=_-]{200,}"')
"""Encrypted or encoded data, in JSON."""
WRAPPED = ("text", "json", "content", "error-text", "error-json", "execution-denied")
"""The types of Vercel's wrapper around a result."""
_FAULT = re.compile(r".*_tool_result_error|tool-error|error-(text|json)|execution-denied")

Fields = dict[str, Any]


def call(tool: object, arguments: Any, id: object = None) -> ChatMessage:
    made = ToolCall(str(tool or "tool"), as_text(arguments or ""), str(id or ""))
    return ChatMessage("assistant", calls=(made,))


def result(tool: object, content: Any, failed: object = False, id: object = None) -> ChatMessage:
    text = text_of(content) or ("" if content is None else as_text(content))
    mark = "error: " if failed and not text.lower().startswith("error") else ""
    return ChatMessage("tool", mark + text, name=str(tool or "tool"), call_id=str(id or ""))


def prompt_of(logged: Any) -> list[ChatMessage]:
    """A system prompt that is logged beside the messages, as text or as parts."""
    parts = first_of(logged, "parts", "text") if isinstance(logged, dict) else objects(unpack(logged))
    is_json_prompt = isinstance(logged, str) and not logged.startswith("[")
    text = ("" if is_json_prompt else text_of(parts)) or text_of(logged)
    return [ChatMessage("system", text)] if text else []


def steps_of(messages: Iterable[Fields | ChatMessage]) -> list[ChatMessage]:
    """Without hidden reasoning."""
    tools: dict[str, str] = {}
    return [
        step
        for each in messages
        for step in ([each] if isinstance(each, ChatMessage) else _steps(each, tools))
    ]


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return (role := role_of(message := unwrapped(value))) in ROLES.values() or bool(_act(fold(role), message))


def unwrapped(message: Fields) -> Fields:
    if isinstance(inner := message.get("kwargs"), dict) and isinstance(path := message.get("id"), list):
        return inner | {"role": str(path[-1:]).strip("[']")}  # LangChain's constructors
    if isinstance(inner := first_of(message, "data", "info"), dict):  # messages_to_dict, and OpenCode
        return inner | message
    return message


def role_of(message: Fields) -> str:
    role = str(first_of(message, "role", "from", "type") or "unknown").strip().lower()
    plain = fold(role.removeprefix("messagerole.")).removesuffix("chunk").removesuffix("message")
    return ROLES.get(plain, plain if plain in CALLS or plain in RESULTS else role)


def _steps(message: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    """`tools` gathers the name of each call by its id, since a result often gives only the id."""
    role = role_of(message := unwrapped(message))
    content = first_of(message, "content", "parts", "value", "text", "refusal")
    if role == "unknown" and "parts" in message:  # Gemini's default
        role = "user"
    if role in ("system", "hidden"):
        yield from prompt_of(content) if role == "system" else ()
    elif role == "tool":
        held = [step for part in objects(content) for step in _acts(part, tools)]
        is_wrapper = any(step.role == "tool" or step.text.startswith("part tool-") for step in held)
        yield from held if is_wrapper else [_result(message, tools)]
    elif _act(fold(role), message):
        yield from _acts(mapping(message.get("value")) | message, tools, fold(role))  # ShareGPT has a value.
    elif "type" in message and not first_of(message, "role", "from") and role not in ROLES.values():
        yield from [ChatMessage(role, text)] if (text := text_of(content)) else _acts(message, tools)
    else:
        yield from _turn(role, content, message, tools)


def _turn(role: str, content: Any, message: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    if isinstance(content, str) and (parts := objects(message.get("parts"))):  # Vercel before version 5
        content = parts if text_of(parts) else [*parts, content]
    steps = [*_parts(role, content, tools)]
    yield from (step for step in steps if step.role != NOTE)
    listed = first_of(message, "tool_calls", "toolCalls", "function_call", "toolInvocations")
    listed = unpack(listed or mapping(message.get("additional_kwargs")).get("tool_calls"))
    for each in (*objects(listed), *objects(message.get("invalid_tool_calls"))):
        # Some frameworks list a call both among the parts and beside them.
        if (called := [*_called(each, tools)])[0].tool not in (step.tool for step in steps):
            yield from called
    yield from (step for step in steps if step.role == NOTE)


def _parts(role: str, content: Any, tools: dict[str, str]) -> Iterator[ChatMessage]:
    """In order: where the provider runs the tools, one message has a call, its result and the answer."""
    if not isinstance(content, list):
        acts = [step for part in objects(content) for step in _acts(part, tools) if step.tool]
        yield from acts or ([ChatMessage(role, text)] if (text := text_of(content)) else [])
        return
    words: list[Any] = []
    for part in content:
        steps = [*_acts(part, tools)] if isinstance(part, dict) else []
        if any(step.tool for step in steps):
            yield from [ChatMessage(role, text)] if (text := text_of(words)) else []
            words.clear()
        elif not steps:
            words.append(part)
        yield from steps
    if text := text_of(words):
        yield ChatMessage(role, text)


def _acts(part: Fields, tools: dict[str, str], kind: str = "") -> Iterator[ChatMessage]:
    """What a part holds besides words. Gemini and Bedrock say which kind it is by a key, not by a type."""
    typed = str(part.get("type") or "")
    kinds = [(kind or fold(typed), part)] if kind or typed else [(fold(k), v) for k, v in part.items()]
    for name, fields in kinds:
        if isinstance(fields, dict) and (act := _act(name, fields)):
            fields = _unnested(name, fields)
            yield from _called(fields, tools) if act == "call" else [_result(fields, tools)]
            return
    if kinds and not isinstance(_words(part), str) and not any(NO_STEP.fullmatch(name) for name, _ in kinds):
        opening = "part " if NOTED.fullmatch(kinds[0][0]) else UNKNOWN
        line = f"{opening}{typed or next(iter(part))}: {as_text(part)}"
        yield ChatMessage(NOTE, " ".join(_OPAQUE.sub('"..."', line).split()))


def _act(kind: str, fields: Fields) -> str | None:
    """Whether this is a "call" or a "result". A call may hold its own result."""
    is_tied = not fields.keys().isdisjoint(CALL_IDS)
    if is_tied and isinstance(fields.get("state"), str):  # Vercel's tool-NAME and dynamic-tool
        return "call" if kind.startswith("tool") or kind == "dynamictool" else None
    if kind in CALLS or kind == "toolinvocation" or (kind == "tool" and mapping(fields.get("state"))):
        return "call"
    if kind in RESULTS or (is_tied and kind.endswith(("result", "output", "callresponse"))):
        return "result"
    is_named = is_tied or (kind.endswith("tooluse") and "input" in fields)
    return "call" if is_named and kind.endswith(("call", "tooluse", "program")) else None


def _unnested(kind: str, fields: Fields) -> Fields:
    """A call's name, arguments and result, in one object."""
    if kind == "tool" and (state := mapping(fields.get("state"))):  # OpenCode
        return state | {"name": fields.get("tool"), "id": fields.get("callID")}
    if kind in ("executablecode", "codeexecutionresult"):  # Gemini
        return {"name": "code_execution"} | fields
    if inner := mapping(fields.get("server_tool_call")):
        return fields | {"arguments": inner.get("arguments") or {k: inner[k] for k in inner if k != "type"}}
    return mapping(fields.get("toolInvocation")) or fields


def _called(fields: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    function = mapping(first_of(fields, "function", "custom")) or fields
    typed = str(function.get("type") or "").removeprefix("tool-").removesuffix("_call")
    name = first_of(function, "name", "toolName", "function_name", "toolType") or typed
    arguments = first_of(function, "arguments", "input", "args", "action", "actions", "operation", "rawInput")
    if arguments is None:
        arguments = {key: function[key] for key in ("queries", "code", "revised_prompt") if function.get(key)}
    given = first_of(fields, *CALL_IDS, "id")
    yield (step := call(name, arguments, given))
    tools[str(given)] = step.tool
    error = first_of(fields, "error", "errorText") or None
    if fields.get("state") == "output-denied":
        error = mapping(fields.get("approval")).get("reason") or "denied"
    # An image is no text.
    returned = first_of(
        fields, "output", "outputs", "results", *(["result"] if name != "image_generation" else [])
    )
    if held := [each for part in objects(returned) for each in _acts(part, tools) if each.role == "tool"]:
        yield from held  # Gemini CLI
    elif returned is not None or error or fields.get("status") == "failed":
        reply = {"name": step.tool, "id": given, "status": fields.get("status"), "is_error": error}
        yield _result(reply | {"content": error or returned}, tools)


def _result(fields: Fields, tools: dict[str, str]) -> ChatMessage:
    called = first_of(fields, *CALL_IDS, "id")
    name = first_of(fields, "name", "toolName", "tool_name") or tools.get(str(called))
    content = first_of(
        fields, "content", "output", "response", "result", "value", "parts", "server_tool_call_response"
    )
    failed = first_of(fields, "is_error", "isError") or fields.get("status") in ("error", "failed")
    failed = failed or any(map(_is_fault, (fields, *objects(content))))
    if isinstance(content, dict) and content.get("type") in WRAPPED and content.keys() & {"value", "reason"}:
        content = first_of(content, "value", "reason")
    if content is None:
        content = first_of(fields, "error", "tools")
    if isinstance(content, list | dict):
        content = _OPAQUE.sub('"..."', text_of(content) or as_text(content))
    return result(name, content, failed, called)


def _is_fault(fields: Fields) -> bool:
    """As providers mark it. What a tool of the owner's returns is not interpreted."""
    kind, outcome = str(fields.get("type")), fields.get("outcome")
    if isinstance(outcome, dict) and "stderr" in fields:  # OpenAI's shell
        return bool(outcome.get("exit_code")) or outcome.get("type") == "timeout"
    if kind.endswith("code_execution_result"):  # Anthropic
        return bool(fields.get("return_code"))
    return outcome in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED") or bool(_FAULT.fullmatch(kind))


def text_of(content: Any) -> str:
    """The words of a message, without its images, calls and hidden reasoning."""
    if isinstance(content, dict) and content.get("type") in ("text", "input_text", "output_text"):
        content = [content]
    if isinstance(content, list):
        return "\n".join(text for part in content if isinstance(text := _words(part), str)).strip()
    return "" if content is None else as_text(content).strip()


def _words(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    kind = fold(str(part.get("type")))
    if kind in UNSAID or part.get("thought") is True:
        return None
    return first_of(part, "text", "content") if kind == "text" else first_of(part, "text", "refusal")


def objects(value: Any) -> list[Fields]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def mapping(value: Any) -> Fields:
    """The object, also if it is JSON in a cell. Otherwise an empty one."""
    return value if isinstance(value := unpack(value), dict) else {}


def first_of(fields: Fields, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)
