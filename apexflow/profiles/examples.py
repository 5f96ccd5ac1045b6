"""Runs with a right answer, shown to the agent as earlier turns of the chat."""

from functools import cached_property

from apexflow.profiles.entry import Source
from apexflow.profiles.similarity import Index
from apexflow.values import Value, input_hash


class Example(Value):
    input: str
    output: str
    source: Source
    domain: str | None = None


class Examples(Value):
    fixed: tuple[Example, ...] = ()
    """Shown for every task."""
    pool: tuple[Example, ...] = ()
    nearest: int = 0
    """How many of the pool are shown: those nearest to the task."""

    @cached_property
    def _index(self) -> Index:
        return Index([example.input for example in self.pool])

    def choose(self, text: str, *, held_out: bool = False) -> list[Example]:
        """The fixed ones first, since a model server reuses a repeated prefix; the nearest last.

        With `held_out`, the task's own example is left out, so that it cannot be scored on copying.
        """
        own = input_hash(text) if held_out else None
        fixed = [example for example in self.fixed if example.source.input_hash != own]
        shown = {own, *(example.source.input_hash for example in fixed)}
        ranked = (self.pool[at] for at in self._index.nearest(text, self.nearest + len(shown)))
        near = [example for example in ranked if example.source.input_hash not in shown]
        return fixed + near[: self.nearest][::-1]
