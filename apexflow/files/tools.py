"""The owner's file of tools."""

import json
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.settings import read_text
from apexflow.core.tools import SCHEMAS, Tool, fields_of, schema_of
from apexflow.files.names import fold


def read_tools(path: Path) -> tuple[Tool, ...]:
    form = 'Write a JSON list of tools as OpenAI or Anthropic takes it, each with a "name" of its own.'
    text = read_text(path, "`tools` under [agent]")
    try:
        tools = json.loads(text)
        json.dumps(tools, ensure_ascii=False, allow_nan=False).encode()  # Neither could be stored.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. {form}") from error
    if not isinstance(tools, list):
        raise InputError(f"{path} does not hold a list. {form}")
    names: list[object] = []
    for number, tool in enumerate(tools, 1):
        if flaw := _flaw(tool, names):
            raise InputError(f"{path}: tool {number} {flaw}. {form}")
        names.append(fields_of(tool).get("name"))
    return tuple(tools)


def _flaw(tool: object, earlier: list[object]) -> str | None:
    if not isinstance(tool, dict):
        return "is not an object"
    fields = fields_of(tool)
    if "name" not in fields and tool.get("type") not in (None, "function", "custom"):
        return None  # The provider's own, such as web search.
    if not (isinstance(name := fields.get("name"), str) and name):
        return "has no name"
    if name in earlier:
        return f"is the second with the name {name!r}"
    stray = [key for key, value in (tool | fields).items() if value and fold(key) in map(fold, SCHEMAS)]
    if stray and not schema_of(fields):
        return f'has "{stray[0]}", which is read only as "parameters" beside its name'
    return None if isinstance(fields.get("description"), str | None) else "has a description that is not text"
