"""The values that a logged run's variables had, read back from its prompt and tools."""

import re
from collections.abc import Sequence
from functools import lru_cache

from apexflow.core.redaction import redact
from apexflow.core.render import Setup
from apexflow.core.texts import PLACEHOLDER
from apexflow.core.tools import Tool, fields_of
from apexflow.core.trace import Trace

END = re.compile(r"\Z")


def tool_variables(trace: Trace, tools: Sequence[Tool]) -> dict[str, str]:
    """`tools` may hold a tool in several wordings."""
    logged = {each.get("name"): str(each.get("description") or "") for each in map(fields_of, trace.tools)}
    found = (
        _variables(description, logged[each["name"]])
        for each in map(fields_of, tools)
        if each.get("name") in logged and PLACEHOLDER.search(description := each.get("description") or "")
    )
    return {name: value for values in found for name, value in (values or {}).items()}


def prompt_variables(logged: str, prompt: str, served: Sequence[Setup]) -> dict[str, str] | None:
    """The logs may be those of any release, and what that had learned is no variable's value."""
    for setup in served:
        logged = logged.partition(setup.sections[0])[0].rstrip() if setup.sections else logged
    found = (_variables(each, logged) for each in dict.fromkeys((prompt, *(s.prompt for s in served))))
    return next((values for values in found if values is not None), None)


def _variables(prompt: str, logged: str) -> dict[str, str] | None:
    """What was filled into the owner's prompt to give the logged one. None if that is another prompt.
    It may go on for longer, as a release's does."""
    first, *later = PLACEHOLDER.split(redact(prompt).strip())
    found, values = _finder(first).match(logged), dict[str, str]()
    for name, after in zip(later[::2], later[1::2], strict=True):
        if not found:
            return None
        start = found.end()
        found = (_finder(after) if after else END).search(logged, start)
        values.setdefault(name, logged[start : found.start()] if found else "")
    return values if found else None


@lru_cache(maxsize=64)
def _finder(text: str) -> re.Pattern[str]:
    return re.compile(r"\s+".join(map(re.escape, re.split(r"\s+", text))))
