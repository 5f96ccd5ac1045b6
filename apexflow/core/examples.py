"""What a profile can learn: entries, which instruct the agent, and examples, which show it."""

from collections import defaultdict
from collections.abc import Callable, Container
from functools import cached_property

from apexflow.core.similarity import Index, highest
from apexflow.core.values import Value, added_later, digest, input_hash, normalise

ANSWER_WEIGHT = 4
TASK_SOURCE = "task:"
"""Begins the source of an example that a training task gave."""


class Source(Value):
    """A trace that something was drawn from. The hash lets it be dropped if that input is sealed later."""

    trace: str
    input_hash: str


class Entry(Value):
    text: str
    cause: str = ""
    """For a rule: the failure pattern and its root cause. It is shown to the owner, not to the agent."""
    sources: tuple[Source, ...] = ()
    origin: str = added_later(default="")
    """For one that was shared: the release that it was live in, and where."""

    @property
    def id(self) -> str:
        return digest(normalise(self.text))[:8]

    @property
    def shown(self) -> str:
        return self.text

    @property
    def added(self) -> str:
        """The words that are the writer's own."""
        return self.text


class Example(Value):
    input: str
    output: str
    source: Source
    domain: str | None = None

    @property
    def text(self) -> str:
        return f"{self.input}\n{self.output}"

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)


class Imprint(Value):
    """A task or trace that weights were trained on. Its words were scanned then, and are not kept."""

    lesson: str
    """A hash of the chat."""
    sources: tuple[Source, ...]

    @property
    def text(self) -> str:
        return ""

    def is_among(self, hashed: Container[str]) -> bool:
        return any(digest(source) in hashed for source in self.sources)


Entries = tuple[Entry, ...]
Learned = Entry | Example | Imprint


class Examples(Value):
    fixed: tuple[Example, ...] = ()
    """Shown for every task."""
    pool: tuple[Example, ...] = ()
    nearest: int = 0
    """How many of the pool are shown: those nearest to the task."""
    by_answer: bool = added_later(default=False)
    """Whether an example is also as near as all those with its answer are, taken together.
    Words that mark out an answer then outweigh those that two inputs share by chance."""

    def __str__(self) -> str:
        near = f"the {self.nearest} nearest of {len(self.pool)}" + " by answer" * self.by_answer
        return (
            ", and ".join([f"{len(self.fixed)} fixed"] * bool(self.fixed) + [near] * bool(self.nearest))
            or "none"
        )

    def keeping(self, wanted: Callable[[Example], bool]) -> "Examples":
        fixed, pool = (tuple(filter(wanted, part)) for part in (self.fixed, self.pool))
        if not pool:
            return Examples(fixed=fixed)
        return Examples(fixed=fixed, pool=pool, nearest=self.nearest, by_answer=self.by_answer)

    def choose(self, text: str, *, held_out: bool = False) -> list[Example]:
        """The fixed ones first, since a model server reuses a repeated prefix; the nearest last.

        With `held_out`, the task's own example is left out, so that it cannot be scored on copying.
        """
        own = input_hash(text) if held_out else None
        fixed = [example for example in self.fixed if example.source.input_hash != own]
        shown = {own, *(example.source.input_hash for example in fixed)}
        ranked = (self.pool[at] for at in highest(self._nearness(text, own), self.nearest + len(shown)))
        near = [example for example in ranked if example.source.input_hash not in shown]
        return fixed + near[: self.nearest][::-1]

    def _nearness(self, text: str, own: str | None) -> list[float]:
        alone = self._index.similarities(text)
        if not self.by_answer:
            return alone
        together = self._answer_index.similarities(text)
        for example, answer in zip(self.pool, self._answers, strict=True):
            if example.source.input_hash == own:
                together[answer] = self._answer_index.similarity_without(text, answer, example.input)
        return [near + ANSWER_WEIGHT * together[at] for near, at in zip(alone, self._answers, strict=True)]

    @cached_property
    def _index(self) -> Index:
        return Index([example.input for example in self.pool])

    @cached_property
    def _answers(self) -> list[int]:
        """For each example of the pool, the number of its answer."""
        numbers: dict[str, int] = {}
        return [numbers.setdefault(normalise(example.output), len(numbers)) for example in self.pool]

    @cached_property
    def _answer_index(self) -> Index:
        """A text for each answer: its own words, and all the inputs that have it."""
        texts: defaultdict[int, list[str]] = defaultdict(list)
        for example, answer in zip(self.pool, self._answers, strict=True):
            texts[answer] = texts[answer] or [example.output.replace("_", " ")]
            texts[answer].append(example.input)
        return Index([" ".join(parts) for parts in texts.values()])
