"""A logged chat as steps.

Reads the messages of OpenAI (chat and responses), Anthropic, Gemini, Bedrock, Vercel, LangChain, ShareGPT
and OpenTelemetry. They differ in little but the names of their fields.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from apexflow.core.chat import ChatMessage, ToolCall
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
CALLS = ("tooluse", "toolcall", "functioncall", "customtoolcall", "localshellcall", "websearchcall")
RESULTS = ("toolresult", "toolcallresponse", "functionresponse", "functioncalloutput", "customtoolcalloutput")
UNSAID = ("thinking", "reasoning", "redactedthinking", "blob", "uri", "file", *CALLS, *RESULTS)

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
    return (role := role_of(_unwrapped(value))) in ROLES.values() or role in CALLS or role in RESULTS


def _unwrapped(message: Fields) -> Fields:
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
    role = role_of(message := _unwrapped(message))
    content = first_of(message, "content", "parts", "value", "text", "refusal")
    if role in ("system", "hidden"):
        yield from prompt_of(content) if role == "system" else ()
        return
    acts = [step for part in objects(content) for step in _acts(part, tools)]
    if role in CALLS or role in RESULTS:
        yield from _acts(message | {"type": role}, tools)
    elif role == "tool" and not acts:
        yield _result(message, tools)
    elif role != "tool" and (text := text_of(content)):
        yield ChatMessage(role, text)
    yield from acts
    # Some frameworks list a call both among the parts and beside them.
    if not acts:
        listed = first_of(message, "tool_calls", "toolCalls", "function_call")
        for each in objects(unpack(listed or mapping(message.get("additional_kwargs")).get("tool_calls"))):
            yield _call(each, tools)
            yield from (step for part in objects(each.get("result")) for step in _acts(part, tools))


def _acts(part: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    """The call or the result that a part holds. Gemini and Bedrock say which by a key, not by a type."""
    kind = fold(str(part.get("type") or ""))
    if kind == "tool" and (state := mapping(part.get("state"))):  # OpenCode
        yield call(part.get("tool"), state.get("input"))
        yield result(part.get("tool"), first_of(state, "error", "output"), state.get("error"))
    keyed = [(fold(name), value) for name, value in part.items() if not kind and isinstance(value, dict)]
    for name, fields in [(kind, part), *keyed]:
        if name in CALLS:
            yield _call(fields, tools)
        elif name in RESULTS:
            yield _result(fields, tools)


def _call(fields: Fields, tools: dict[str, str]) -> ChatMessage:
    function = mapping(fields.get("function")) or fields
    name = first_of(function, "name", "toolName", "function_name", "type")
    given = first_of(fields, "call_id", "tool_call_id", "toolCallId", "toolUseId", "id")
    step = call(name, first_of(function, "arguments", "input", "args", "action"), given)
    tools[str(given)] = step.tool
    return step


def _result(fields: Fields, tools: dict[str, str]) -> ChatMessage:
    called = first_of(fields, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
    name = first_of(fields, "name", "toolName", "tool_name") or tools.get(str(called))
    failed = first_of(fields, "is_error", "isError") or fields.get("status") == "error"
    content = first_of(fields, "content", "output", "response", "result", "value", "parts")
    return result(name, content, failed, called)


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
