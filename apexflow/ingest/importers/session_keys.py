"""The reading of a session that its keys are made of. Keys are stored, so this may never change.

It knows fewer kinds of call and of added text than `files.transcript` and `added_text` do. Those can then be
improved, and a session that is stored, or forgotten, is still known when its log is read again.
"""

import re
from collections.abc import Iterable, Iterator

from apexflow.core.chat import ChatMessage
from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.transcript import (
    Fields,
    call,
    first_of,
    mapping,
    objects,
    result,
    role_of,
    text_of,
    unwrapped,
)
from apexflow.ingest.importers.added_text import blocks_in, without

CALLS = ("tooluse", "toolcall", "functioncall", "customtoolcall", "localshellcall", "websearchcall")
RESULTS = ("toolresult", "toolcallresponse", "functionresponse", "functioncalloutput", "customtoolcalloutput")
TAG = re.compile(
    r"<(/?)(system-reminder|environment_context|user_instructions|INSTRUCTIONS|turn_aborted|ide_\w+|bash-\w+"
    r"|local-command-\w+|task-notification|command-message|user_shell_command|skill)>"
)
PREAMBLE = re.compile(
    r"(?s)\A# AGENTS\.md instructions[^\n]*|\A# Context from my IDE.*?## My request for Codex:"
)


def keyed_steps(messages: Iterable[Fields | ChatMessage]) -> list[ChatMessage]:
    tools: dict[str, str] = {}
    steps = (
        step
        for each in messages
        for step in ([each] if isinstance(each, ChatMessage) else _steps(unwrapped(each), tools))
    )
    return [step for step in map(_untagged, steps) if step.text or step.tool]


def _untagged(step: ChatMessage) -> ChatMessage:
    if step.role != "user":
        return step
    text = PREAMBLE.sub("", step.text)
    return step._replace(text=without(text, blocks_in(text, TAG)))


def _steps(message: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    if (role := role_of(message)) in ("system", "hidden"):
        return
    content = first_of(message, "content", "parts", "value", "text", "refusal")
    acts = [step for part in objects(content) for step in _acts(part, tools)]
    if role in CALLS or role in RESULTS:
        yield from _acts(message | {"type": role}, tools)
    elif role == "tool" and not acts:
        yield _result(message, tools)
    elif role != "tool":
        yield ChatMessage(role, text_of(content))
    yield from acts
    listed = first_of(message, "tool_calls", "toolCalls", "function_call")
    listed = listed or mapping(message.get("additional_kwargs")).get("tool_calls")
    for each in () if acts else objects(unpack(listed)):
        yield _call(each, tools)
        yield from (step for part in objects(each.get("result")) for step in _acts(part, tools))


def _acts(part: Fields, tools: dict[str, str]) -> Iterator[ChatMessage]:
    kind = fold(str(part.get("type") or ""))
    if kind == "tool" and (state := mapping(part.get("state"))):
        yield call(part.get("tool"), state.get("input"))
        yield result(part.get("tool"), first_of(state, "error", "output"), state.get("error"))
    keyed = [(fold(name), value) for name, value in part.items() if not kind and isinstance(value, dict)]
    for name, fields in [(kind, part), *keyed]:
        if name in (*CALLS, *RESULTS):
            yield (_call if name in CALLS else _result)(fields, tools)


def _call(fields: Fields, tools: dict[str, str]) -> ChatMessage:
    function = mapping(fields.get("function")) or fields
    name = first_of(function, "name", "toolName", "function_name", "type")
    step = call(name, first_of(function, "arguments", "input", "args", "action"))
    tools[str(first_of(fields, "call_id", "tool_call_id", "toolCallId", "toolUseId", "id"))] = step.tool
    return step


def _result(fields: Fields, tools: dict[str, str]) -> ChatMessage:
    called = first_of(fields, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
    name = first_of(fields, "name", "toolName", "tool_name") or tools.get(str(called))
    failed = first_of(fields, "is_error", "isError") or fields.get("status") == "error"
    return result(name, first_of(fields, "content", "output", "response", "result", "value", "parts"), failed)
