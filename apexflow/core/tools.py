"""Tools, which stay in the form that their owner wrote them in, such as OpenAI's, Anthropic's or MCP's."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from apexflow.core.chat import ToolCall
from apexflow.core.values import as_text

Tool = dict[str, Any]
SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
HOW_TO_CALL = (
    'To call one of these tools, reply with JSON and nothing else: {"name": ..., "arguments": {...}}. '
    "Otherwise reply in words."
)


def fields_of(tool: Tool) -> dict[str, Any]:
    """The part that holds its name, description and schema."""
    return inner if isinstance(inner := tool.get("function"), dict) else tool


def schema_of(fields: Mapping[str, Any]) -> Any:
    return next(filter(None, map(fields.get, SCHEMAS)), None)


def with_description(tool: Tool, text: str) -> Tool:
    fields = fields_of(tool)
    return tool | ({"description": text} if fields is tool else {"function": fields | {"description": text}})


def as_functions(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    """As chat servers take them. A provider's own tool that has no name, such as web search, is left out."""
    functions = []
    for fields in (fields for fields in map(fields_of, tools) if fields.get("name")):
        schema = schema_of(fields) or {"type": "object", "properties": {}}
        kept = {key: fields[key] for key in ("name", "description", "strict") if fields.get(key)}
        functions.append({"type": "function", "function": kept | {"parameters": schema}})
    return tuple(functions)


def calls_as_text(calls: Iterable[ToolCall]) -> str:
    """One call as a JSON object, and several as a list, which the `tool_call` scorer reads. None is ""."""
    made = [call.as_json() for call in calls]
    return json.dumps(made if made[1:] else made[0], ensure_ascii=False) if made else ""


def calls_of(turn: Mapping[str, Any]) -> list[ToolCall]:
    """Of a turn in OpenAI's form."""
    listed = turn.get("tool_calls")
    made = (fields_of(each) for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    return [ToolCall(str(each.get("name") or ""), as_text(each.get("arguments") or "")) for each in made]


def in_words(messages: Sequence[dict[str, Any]], tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """For a model that cannot be sent tools: they join the system prompt, and calls and results are text."""
    if not tools:
        return list(messages)
    listed = "\n".join(["Tools:", *(json.dumps(fields_of(each), ensure_ascii=False) for each in tools)])
    turns = list(map(_plain_turn, messages))
    prompt = [turns.pop(0)["content"]] if turns and turns[0]["role"] == "system" else []
    return [{"role": "system", "content": "\n\n".join([*prompt, listed, HOW_TO_CALL]).lstrip()}, *turns]


def _plain_turn(turn: Mapping[str, Any]) -> dict[str, Any]:
    if turn["role"] == "tool":
        return {"role": "user", "content": f"Result of {turn.get('name') or 'the tool'}: {turn['content']}"}
    said = filter(None, (turn["content"], calls_as_text(calls_of(turn))))
    return {"role": turn["role"], "content": "\n".join(said)}
