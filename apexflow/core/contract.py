"""The form that a domain's answers must have. Checking it needs no sight of the right answer."""

import json
import re
from typing import Any

from pydantic import JsonValue

from apexflow.core.tools import call_schema
from apexflow.core.values import Value, added_later, normalise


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
        except ValueError:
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
            return {"type": "string", "pattern": f"^({self.pattern.removeprefix('^').removesuffix('$')})$"}
        return {"type": "string", "enum": list(self.choices)}

    def encode(self, answer: str) -> str:
        """An answer as a model that is held to `format` would write it."""
        return answer if self.json_schema else json.dumps(answer, ensure_ascii=False)

    def decode(self, reply: str) -> str:
        try:
            answer = json.loads(reply)
        except ValueError:
            return reply
        return answer if isinstance(answer, str) else reply
