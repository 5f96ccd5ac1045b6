"""What a profile can learn: entries, which instruct the agent, and examples, which show it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import cached_property
from typing import TYPE_CHECKING

from apexflow.core.similarity import Index, highest
from apexflow.core.values import Value, added_later, digest, input_hash, normalise

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from apexflow.core.meaning import Meaning
    from apexflow.core.task import Task

Embed = Callable[[str, str], "ArrayLike"]
"""From an embedder's name and a text to the text's vector."""
EMBEDDER_FORMAT = 3
ANSWER_WEIGHT = 4
TASK_SOURCE = "task:"
"""Begins the source of an example that a training task gave."""


class Source(Value):
    """A trace that something was drawn from. The hash lets it be dropped if that input is sealed later."""

    trace: str
    input_hash: str

    @classmethod
    def of(cls, task: "Task") -> "Source":
        return cls(trace=TASK_SOURCE + task.id, input_hash=input_hash(task.text))


def any_among(sources: Iterable[Source], hashes: Set[str]) -> bool:
    return bool(hashes) and not hashes.isdisjoint(map(digest, sources))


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
    by_pairs: bool = added_later(default=False)
    """Whether pairs of Chinese, Japanese or Korean characters count as words."""
    embedder: str = added_later(default="")
    """The model that tells what a text means. With one, `by_answer` puts the likeliest answer first."""

    def __str__(self) -> str:
        ways = [name for name, used in (("meaning", self.embedder), ("answer", self.by_answer)) if used]
        parts = [f"{len(self.fixed)} fixed"] if self.fixed else []
        if self.nearest:
            by = f" by {' and '.join(ways)}" if ways else ""
            parts.append(f"the {self.nearest} nearest of {len(self.pool)}{by}")
        return ", and ".join(parts) or "none"

    def keeping(self, wanted: Callable[[Example], bool]) -> "Examples":
        fixed, pool = (tuple(filter(wanted, part)) for part in (self.fixed, self.pool))
        if not pool:
            return Examples(fixed=fixed)
        return self.but(fixed=fixed, pool=pool)

    def but(self, **fields: object) -> "Examples":
        """Unlike `model_copy`, it leaves behind the indexes of the old pool."""
        return Examples.model_validate({name: getattr(self, name) for name in Examples.model_fields} | fields)

    def choose(self, text: str, embed: Embed, *, held_out: bool = False) -> list[Example]:
        """The fixed ones first, since a model server reuses a repeated prefix; the nearest last.

        With `held_out`, the task's own example is left out, so that it cannot be scored on copying.
        """
        own = input_hash(text) if held_out else None
        fixed = [example for example in self.fixed if example.source.input_hash != own]
        shown = {own, *(example.source.input_hash for example in fixed)}
        by_meaning = self.embedder and self.pool
        nearness = self._by_meaning(text, own, embed) if by_meaning else self._by_words(text, own)
        ranked = (self.pool[at] for at in highest(nearness, self.nearest + len(shown)))
        near = [example for example in ranked if example.source.input_hash not in shown]
        return fixed + near[: self.nearest][::-1]

    def _by_meaning(
        self, text: str, own: str | None, embed: Embed
    ) -> list[float] | list[tuple[float, float]]:
        from apexflow.core.meaning import Meaning, ends_of

        if not (meaning := self._meanings.get(embed)):
            vectors = [embed(self.embedder, ends_of(each.input)) for each in self.pool]
            meaning = self._meanings[embed] = Meaning(self._index, vectors, self._answers)
        likeness = meaning.likeness(text, embed(self.embedder, ends_of(text)))
        if not self.by_answer:
            return list(likeness.tolist())
        without = [at for at, example in enumerate(self.pool) if example.source.input_hash == own]
        return list(zip(meaning.support(likeness, without).tolist(), likeness.tolist(), strict=True))

    def _by_words(self, text: str, own: str | None) -> list[float]:
        alone = self._index.similarities(text)
        if not self.by_answer:
            return alone
        together = self._answer_index.similarities(text)
        for example, answer in zip(self.pool, self._answers, strict=True):
            if example.source.input_hash == own:
                together[answer] = self._answer_index.similarity_without(text, answer, example.input)
        return [near + ANSWER_WEIGHT * together[at] for near, at in zip(alone, self._answers, strict=True)]

    @cached_property
    def _meanings(self) -> "dict[Embed, Meaning]":
        return {}

    @cached_property
    def _index(self) -> Index:
        return Index([example.input for example in self.pool], self.by_pairs)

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
        return Index([" ".join(parts) for parts in texts.values()], self.by_pairs)
