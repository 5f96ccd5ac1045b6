"""The JSON schema of one call to any of the tools that a task's input offers."""

from typing import Any

from pydantic import JsonValue

OFFERED_UNDER = ("tools", "functions", "function")
SCALARS = ("string", "number", "integer", "boolean", "null")
TYPES = {
    **{name: name for name in (*SCALARS, "array", "object")},
    **{"str": "string", "float": "number", "int": "integer", "bool": "boolean"},
    **{"list": "array", "tuple": "array", "dict": "object"},
}
DEEPEST = 8


def call_schema(given: JsonValue) -> dict[str, Any] | None:
    """Tools are read as OpenAI, Anthropic or BFCL writes them. None if the input offers none."""
    offers = (given.get(key) for key in OFFERED_UNDER) if isinstance(given, dict) else ()
    offered = next((each for each in offers if isinstance(each, list)), [])
    tools = [each.get("function", each) for each in offered if isinstance(each, dict)]
    calls = [_call(tool) for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
    return {"anyOf": calls} if calls[1:] else next(iter(calls), None)


def _call(tool: dict[str, Any]) -> dict[str, Any]:
    parameters = tool.get("parameters") or tool.get("input_schema")
    arguments = _plain({**(parameters if isinstance(parameters, dict) else {}), "type": "object"}, 0)
    fields = {"name": {"enum": [tool["name"]]}, "arguments": arguments}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _plain(schema: Any, depth: int) -> dict[str, Any]:
    """Only what every model server can hold a reply to. What is not understood may be anything."""
    kind = TYPES.get(str(schema.get("type")).lower()) if isinstance(schema, dict) else None
    if kind is None or depth > DEEPEST:
        return {"type": [*SCALARS, "array", "object"]}
    if kind in SCALARS and isinstance(choices := schema.get("enum"), list) and choices:
        return {"enum": list(choices)}
    if kind == "array" and "items" in schema:
        return {"type": kind, "items": _plain(schema["items"], depth + 1)}
    if kind == "object" and isinstance(fields := schema.get("properties"), dict) and fields:
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        return {
            "type": kind,
            "properties": {name: _plain(field, depth + 1) for name, field in fields.items()},
            "required": [name for name in fields if name in required],
            "additionalProperties": False,
        }
    return {"type": kind}
