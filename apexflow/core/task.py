"""An input that can be run again and scored."""

import json
from contextlib import suppress
from functools import cached_property

from pydantic import JsonValue

from apexflow.core.attachments import labelled_text
from apexflow.core.render import input_text
from apexflow.core.tools import Tool
from apexflow.core.values import Value, added_later, as_text, input_hash

ANY_OF = "any_of"


def accepted_in(expected: JsonValue, *, lists: bool = False) -> list[JsonValue]:
    """The answers that `expected` accepts: those under "any_of", or else itself. With `lists`, a list of
    texts or numbers is read as such answers too."""
    given = expected
    if isinstance(expected, str) and expected.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            given = json.loads(expected)
    if isinstance(given, dict) and given.keys() == {ANY_OF}:
        items = inner if isinstance(inner := given[ANY_OF], list) else [inner]
    elif lists and isinstance(given, list) and given and not any(isinstance(x, dict | list) for x in given):
        items = given
    else:
        return [expected]
    return [item for item in items if item is not None and as_text(item).strip()]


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
    """For a chat: those on offer in its conversation, where they are not the workspace's."""
    written: str | None = None
    """A right answer, where `expected` only describes one."""
    accepted: tuple[str, ...] = added_later(default=())
    """Each right answer as an agent would write it, where `expected` gives several."""
    distinct: bool = False
    """The owner's word that it has no near-copies."""
    copy_of: str | None = None
    """The unit of the tasks that it is a near-copy of."""
    apart: str = added_later(default="")
    """Where other tasks have the same words: what tells it from them, such as its variables."""
    first_hash: str | None = None
    """The hash that it had when the workspace first saw it, if it has been edited since."""

    def __hash__(self) -> int:
        return hash(self.hash)

    @cached_property
    def text(self) -> str:
        return input_text(self.input)

    @cached_property
    def shown(self) -> str:
        """Its words, with a label for each attachment."""
        return labelled_text(self.input)

    @property
    def described(self) -> str:
        """All that tells it from other tasks."""
        return f"{self.shown}\n{self.apart}" if self.apart.strip() else self.shown

    @property
    def is_more_than_words(self) -> bool:
        return bool(self.apart) or self.shown != self.text

    @property
    def trace_hash(self) -> str:
        """The `input_hash` of its runs. It is that of its words, unless they do not say which task it is."""
        return input_hash(f"task {self.hash}" if self.is_more_than_words else self.text)

    @cached_property
    def hash(self) -> str:
        return input_hash(as_text([self.input, self.variables] if self.variables else self.input))

    @property
    def answer(self) -> str | None:
        return next(iter(self.answers), None)

    @property
    def answers(self) -> tuple[str, ...]:
        return self.accepted or (() if self.expected is None else (self.written or as_text(self.expected),))

    @property
    def identity(self) -> str:
        return self.first_hash or self.hash

    @property
    def unit(self) -> str:
        if self.copy_of:
            return self.copy_of
        return self.hash if self.group is None else input_hash(f"group {self.group}")
