"""Keeps validation and exam text away from proposers and profiles."""

import re
from collections import defaultdict
from collections.abc import Sequence

from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import input_hash, normalise

SHORTEST_QUOTE = 12
"""A shorter input, such as "balance", turns up in other text by chance, so it is matched only whole."""
FEWEST_FIELD_WORDS = 4
"""A shorter field is a name or a category, and tells nothing of its task."""


def _words(text: str) -> list[str]:
    """Blind to punctuation and to JSON's escapes, so that a quote is found inside a logged tool call."""
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})|\\+[nrt]", lambda m: chr(int(m[1], 16)) if m[1] else " ", text)
    return re.findall(r"[^\W_]+", normalise(unescaped))


def _fields(task: Task) -> list[str]:
    """A trace may hold just one field of an input, such as a ticket's body."""
    given = task.input.values() if isinstance(task.input, dict) else ()
    return [field for field in given if isinstance(field, str) and len(_words(field)) >= FEWEST_FIELD_WORDS]


class Holdout:
    def __init__(self, domains: Sequence[Sequence[Sequence[Task]]]) -> None:
        """From each domain's training, validation and exam tasks."""
        sealed = [task for _, validation, exam in domains for task in (*validation, *exam)]
        known = {task.answer for train, _, _ in domains for task in train}
        answers = [task.answer for task in sealed if task.answer and task.answer not in known]
        shared = {field for train, _, _ in domains for task in train for field in _fields(task)}
        fields = {field for task in sealed for field in _fields(task)} - shared
        self.hashes = {key for task in sealed for key in (task.hash, input_hash(task.text), *task.logged_as)}
        self._quotes: set[tuple[str, ...]] = set()
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for text in (*(task.text for task in sealed), *answers, *fields):
            for words in map(_words, {text, redact(text)}):
                if len(" ".join(words)) >= SHORTEST_QUOTE:
                    self._quotes.add(tuple(words))
                    self._lengths[words[0]].add(len(words))

    def quoted_in(self, text: str) -> bool:
        words = _words(text) if self._quotes else []
        return any(
            tuple(words[at : at + length]) in self._quotes
            for at, word in enumerate(words)
            for length in self._lengths.get(word, ())
        )

    def touches(self, trace: Trace) -> bool:
        return trace.input_hash in self.hashes or any(map(self.quoted_in, trace.texts()))

    def clean(self, profile: Profile) -> Profile:
        """Drops what was drawn from a trace that is now sealed."""
        return profile.keeping(
            lambda each: (
                not any(s.input_hash in self.hashes for s in each.sources) and not self.quoted_in(each.text)
            )
        )
