"""The form that a domain's answers must have. Checking it needs no sight of the right answer."""

import json
import re
from typing import Any

from pydantic import JsonValue

from apexflow.core.tools import schema_of
from apexflow.core.values import Value, added_later, normalise

OFFERED_UNDER = ("tools", "functions", "function")
SCALARS = ("string", "number", "integer", "boolean", "null")
TYPES = {
    **{name: name for name in (*SCALARS, "array", "object")},
    **{"str": "string", "float": "number", "int": "integer", "bool": "boolean"},
    **{"list": "array", "tuple": "array", "dict": "object"},
}
DEEPEST = 8
ANCHORS = re.compile(r"^\^|(?<!\\)\$$")


def call_schema(given: JsonValue) -> dict[str, Any] | None:
    """Tools are read as OpenAI, Anthropic or BFCL writes them. None if the input offers none."""
    offers = (given.get(key) for key in OFFERED_UNDER) if isinstance(given, dict) else ()
    offered = next((each for each in offers if isinstance(each, list)), [])
    tools = [each.get("function", each) for each in offered if isinstance(each, dict)]
    calls = [_call(tool) for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
    return {"anyOf": calls} if calls[1:] else next(iter(calls), None)


def _call(tool: dict[str, Any]) -> dict[str, Any]:
    parameters = schema_of(tool)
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


class Contract(Value):
    choices: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None
    pattern: str | None = None
    tool_call: bool = added_later(default=False)
    """One call to a tool that the task offers. It means nothing until `for_input` has made it a schema."""

    def for_input(self, given: JsonValue) -> "Contract | None":
        if not self.tool_call:
            return self
        return Contract(json_schema=schema) if (schema := call_schema(given)) else None

    def breach(self, output: str) -> str | None:
        """What is wrong with the output, in words for the agent; None if nothing is."""
        if self.choices and normalise(output) not in map(normalise, self.choices):
            return f"The answer must be exactly one of: {', '.join(self.choices)}."
        if self.pattern and not re.fullmatch(self.pattern, output.strip()):
            return f"The answer must match the pattern {self.pattern}."
        return self._schema_breach(self.json_schema, output) if self.json_schema else None

    @staticmethod
    def _schema_breach(schema: dict[str, Any], output: str) -> str | None:
        import jsonschema

        try:
            jsonschema.validate(json.loads(output), schema)
        except (ValueError, RecursionError):
            return "The answer must be JSON and nothing else."
        except jsonschema.ValidationError as error:
            return f"The answer does not fit its schema: {error.message}."
        return None

    @property
    def format(self) -> dict[str, Any]:
        """The JSON schema that holds a model's output to this contract."""
        if self.json_schema:
            return self.json_schema
        if self.pattern:
            inner = ANCHORS.sub("", self.pattern)
            return {"type": "string", "pattern": f"^({inner})$"}
        return {"type": "string", "enum": list(self.choices)}

    def encode(self, answer: str) -> str:
        """An answer as a model that is held to `format` would write it."""
        return answer if self.json_schema else json.dumps(answer, ensure_ascii=False)

    def decode(self, reply: str) -> str:
        try:
            answer = json.loads(reply)
        except (ValueError, RecursionError):
            return reply
        return answer if isinstance(answer, str) else reply
