"""The owner's texts: the prompt, further prompts by name, and the description of each tool."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from apexflow.core.errors import InputError
from apexflow.core.tools import Tool, fields_of, with_description
from apexflow.core.values import as_text

PROMPT, TOOL = "prompt", "tool:"
PLACEHOLDER = re.compile(r"\{\{[ \t]*([^\W\d][\w.-]*)[ \t]*\}\}")


@dataclass(frozen=True)
class Texts:
    prompt: str
    named: dict[str, str] = field(default_factory=dict)
    tools: tuple[Tool, ...] = ()

    @cached_property
    def by_name(self) -> Mapping[str, str]:
        """The prompt is "prompt", and a tool's description is "tool:NAME"."""
        fields = (each for each in map(fields_of, self.tools) if each.get("name") and each.get("description"))
        return {PROMPT: self.prompt, **self.named, **{TOOL + f["name"]: f["description"] for f in fields}}

    @cached_property
    def whole(self) -> str:
        return "\n".join(self.by_name.values())

    @property
    def is_prompt_alone(self) -> bool:
        return not (self.named or self.tools)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(PLACEHOLDER.findall(self.whole)))

    def needs_values(self, format_version: int) -> bool:
        """Whether tasks must give variables even if none does. Otherwise they are for the agent's own
        templates: all were before format 3, and so is `{{ name }}`, with spaces."""
        return format_version >= 3 and any(f"{{{{{name}}}}}" in self.whole for name in self.variables)

    def changed(self, new: Mapping[str, str]) -> "Texts":
        """With these texts in place of those of the same name. Nothing else of a tool can change."""
        tools = ((tool, new.get(f"{TOOL}{fields_of(tool).get('name')}")) for tool in self.tools)
        return Texts(
            new.get(PROMPT, self.prompt),
            {name: new.get(name, text) for name, text in self.named.items()},
            tuple(tool if text is None else with_description(tool, text) for tool, text in tools),
        )

    def filled(self, values: Mapping[str, JsonValue], giver: str) -> "Texts":
        """In one pass, so that a value is never itself expanded. `giver` is named if one is missing."""
        self.check_values(values, giver)
        return self.changed(
            {
                name: PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), text)
                for name, text in self.by_name.items()
            }
        )

    def check_values(self, values: Mapping[str, JsonValue], giver: str) -> None:
        for missing in (name for name in self.variables if values.get(name) is None):
            where = next(name for name, text in self.by_name.items() if missing in PLACEHOLDER.findall(text))
            raise InputError(
                f"{giver} has no value for {{{{{missing}}}}}, which {text_title(where)} holds. "
                f'Give it one in `variables`, as {{"{missing}": ...}}.'
            )

    def for_request(self) -> dict[str, Any]:
        """A copy, since an agent may change what it is given."""
        given = {"texts": self.named, "tools": list(self.tools)}
        return {key: deepcopy(value) for key, value in given.items() if value}

    def differences(self, other: "Texts") -> list[str]:
        """What is not the same in the two, in words."""
        names = [name for name in self.named | other.named if self.named.get(name) != other.named.get(name)]
        if self.prompt != other.prompt:
            names.insert(0, PROMPT)
        titles = [text_title(name) for name in names]
        return titles if self.tools == other.tools else [*titles, "the list of tools"]


def text_title(name: str) -> str:
    if name.startswith(TOOL):
        return f"the description of {name.removeprefix(TOOL)}"
    return "the prompt" if name == PROMPT else f"the text {name}"
