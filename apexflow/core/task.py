"""An input that can be run again and scored."""

from functools import cached_property

from pydantic import JsonValue

from apexflow.core.render import input_text
from apexflow.core.tools import Tool
from apexflow.core.values import Value, added_later, as_text, input_hash


class Task(Value):
    id: str
    input: JsonValue
    expected: JsonValue = None
    variables: dict[str, JsonValue] = added_later(default={})
    """Filled into `{{name}}` in the owner's texts."""
    group: str | None = None
    """Tasks that are not independent share a group: they stay in one split, and count as one."""
    domain: str = ""
    logged_as: tuple[str, ...] = ()
    """For a task that was drawn from traces: the hashes of their inputs, before redaction."""
    from_trace: str | None = None
    """For one step of a conversation: the id of its trace."""
    tools: tuple[Tool, ...] = added_later(default=())
    """For a step: those on offer in its conversation, where they are not the workspace's."""
    written: str | None = None
    """A right answer, where `expected` only describes one."""
    distinct: bool = False
    """The owner's word that it has no near-copies."""
    copy_of: str | None = None
    """The unit of the tasks that it is a near-copy of."""
    first_hash: str | None = None
    """The hash that it had when the workspace first saw it, if it has been edited since."""

    def __hash__(self) -> int:
        return hash(self.hash)

    @cached_property
    def text(self) -> str:
        return input_text(self.input)

    @cached_property
    def hash(self) -> str:
        return input_hash(as_text([self.input, self.variables] if self.variables else self.input))

    @property
    def answer(self) -> str | None:
        return None if self.expected is None else self.written or as_text(self.expected)

    @property
    def identity(self) -> str:
        return self.first_hash or self.hash

    @property
    def unit(self) -> str:
        if self.copy_of:
            return self.copy_of
        return self.hash if self.group is None else input_hash(f"group {self.group}")
