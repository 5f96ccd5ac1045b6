"""Near-copies: texts that differ only by typos, a few words around or in them, or their numbers.

Texts that merely share a template look the same. Their answers tell them apart, which differ where those of
near-copies agree, and so does their number: a template is shared by a large part of its domain.
Texts that hold or name different images or files are never near-copies.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz
from scipy.cluster.hierarchy import DisjointSet

from apexflow.core.attachments import LABEL, attachments_in
from apexflow.core.task import Task
from apexflow.core.values import as_text, digest, normalise

WORD = re.compile(r"""[^\W_]+|[^\w\s.,;:!?'"#-]""")
"""Brackets and operators count as words. A sentence's punctuation does not."""
NUMBER = re.compile(r"\b[a-z]*\d[a-z0-9]*(?:[.,:/-]\d+)*")
ENDS = 1000
"""The characters at each end of a long text that are compared."""
COMMON = 0.2
"""A word in this share of a domain's texts belongs to its template, or to the language."""
TEMPLATE_SHARE, TEMPLATE_SIZE = 0.1, 10
"""A set of like tasks that is larger than both of these is a kind of task, and no copy."""
CHANGED = 0.2
"""The share of its own words' letters by which a near-copy may differ."""
WRAPPER, SHORTEST_WRAPPED, LONGEST_ALIGNED = 30, 12, 300
POSTINGS, COMPARED = 300, 8
"""The work for one text is bounded by these, so the whole grows linearly."""


class Nearness(IntEnum):
    APART = 0
    REWORDED = 1
    MISTYPED = 2
    """Or the same, or with only a greeting or a signature added."""


class Text(NamedTuple):
    text: str
    answer: str
    """A hash, without any numbers that the answer only repeats from the text."""
    domain: str

    @classmethod
    def of(cls, task: Task, *, words_only: bool = False) -> "Text":
        text = LABEL.sub("", task.shown) if words_only else task.described
        own = set(NUMBER.findall(normalise(text)))
        answer = NUMBER.sub(
            lambda found: "#" if found[0] in own else found[0], normalise(as_text(task.expected))
        )
        return cls(text, digest(answer)[:12], task.domain)


class Form(NamedTuple):
    words: str
    """With each number as 0."""
    attached: str
    """A hash. Texts with different attachments are never compared."""


def _read(text: str) -> tuple[Form, tuple[str, ...]]:
    """Its form, and its numbers."""
    attached = digest(found) if (found := attachments_in(text)) else ""
    text = LABEL.sub("", text)
    plain = normalise(text if len(text) <= 2 * ENDS else f"{text[:ENDS]} {text[-ENDS:]}")
    return Form(" ".join(WORD.findall(NUMBER.sub(" 0 ", plain))), attached), tuple(NUMBER.findall(plain))


def _keys(form: Form) -> set[str]:
    """A typo spoils only one end of its word."""
    words = form.words.split()
    ends = ((f"{word[: len(word) // 2 + 1][:4]}<", f">{word[len(word) // 2 :][-4:]}") for word in words)
    return {form.attached + key for key in (*chain.from_iterable(ends), *map(" ".join, pairwise(words)))}


def _edits(one: str, other: str) -> float:
    """About how many letters differ."""
    return (1 - fuzz.ratio(one, other) / 100) * (len(one) + len(other)) / 2


def _edits_within(one: str, other: str) -> float:
    """The same, apart from a few words before or after."""
    short, long = sorted((one, other), key=len)
    whole, extra = _edits(short, long), len(long) - len(short)
    if len(short) < SHORTEST_WRAPPED or not 2 < extra <= max(WRAPPER, len(short) // 2):
        return whole
    if len(short) > LONGEST_ALIGNED:
        return whole - extra / 2
    return min(whole, (1 - fuzz.partial_ratio(short, long) / 100) * len(short))


def _dense(forms: int) -> float:
    """The links that rewordings of one text have. With fewer they are a chain, with unlike ends."""
    return 0.7 * forms * min(forms - 1, COMPARED)


class Copies:
    """Texts are known by their position."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self._texts, read = texts, [_read(each.text) for each in texts]
        self._numbers = [numbers for _, numbers in read]
        self._members: dict[Form, list[int]] = defaultdict(list)
        for at, (form, _) in enumerate(read):
            self._members[form].append(at)
        self._sizes = Counter(each.domain for each in texts)
        spread = Counter(
            (each.domain, w)
            for each, (form, _) in zip(texts, read, strict=True)
            for w in set(form.words.split())
        )
        self._common = {
            w for (name, w), n in spread.items() if n > max(COMMON * self._sizes[name], TEMPLATE_SIZE)
        }
        self._postings: dict[str, list[Form]] = defaultdict(list)
        for form in self._members:
            for key in _keys(form):
                self._postings[key].append(form)
        self._templates: dict[Form, dict[tuple[str, ...], list[int]]] = {}
        """For each form whose numbers matter, its texts by their numbers."""
        self.sets = [members for members in self._find_sets() if members[1:] and not self._is_kind(members)]
        """Those of two or more texts that are near-copies of each other."""

    def of(self, text: str) -> Iterator[int]:
        """The texts that this one is a near-copy of."""
        form, numbers = _read(text)
        for other, nearness in self._near(form):
            if other not in self._templates:
                yield from self._members[other]
            elif nearness is Nearness.MISTYPED:
                yield from self._templates[other].get(numbers, ())

    def _find_sets(self) -> Iterator[list[int]]:
        """From the loosest likeness to the closest: a set forms where the answers first agree."""
        links = [(form, other, nearness) for form in self._members for other, nearness in self._near(form)]
        degrees = Counter(form for form, other, _ in links if form != other)
        left, needed = set(self._members), None
        for least in (Nearness.REWORDED, Nearness.MISTYPED):
            linked = DisjointSet(sorted(left))
            for form, other, nearness in links:
                if nearness >= least and form in left and other in left:
                    linked.merge(form, other)
            families = [
                (forms, sorted(at for form in forms for at in self._members[form]))
                for forms in linked.subsets()
            ]
            if needed is None:
                needed = self._agreement_needed([m for _, m in families if m[1:] and not self._is_kind(m)])
            for forms, members in families:
                if not members[1:] and least is Nearness.REWORDED:
                    left -= forms
                elif least is Nearness.REWORDED and sum(degrees[f] for f in forms) < _dense(len(forms)):
                    continue
                elif not self._is_kind(members) and self._agreement(members) >= needed:
                    left -= forms
                    yield members
        closest: dict[object, list[int]] = defaultdict(list)
        for form in sorted(left):
            by_numbers = self._templates[form] = {}
            for at in self._members[form]:
                by_numbers.setdefault(self._numbers[at], []).append(at)
                closest[linked[form], self._numbers[at], self._texts[at].answer].append(at)
        yield from closest.values()

    def _is_kind(self, members: Sequence[int]) -> bool:
        return len(members) > max(TEMPLATE_SIZE, TEMPLATE_SHARE * self._sizes[self._texts[members[0]].domain])

    def _agreement(self, members: Sequence[int]) -> float:
        return max(Counter(self._texts[at].answer for at in members).values()) / len(members)

    def _agreement_needed(self, families: Sequence[Sequence[int]]) -> float:
        """Where like texts agree no more often than any do, those that agree do so by chance. Where they
        mostly agree, one that does not has a stray label."""
        agreeing = sum(self._agreement(members) == 1 for members in families)
        shares = [
            n / len(self._texts) for _, n in Counter(each.answer for each in self._texts).most_common(50)
        ]
        by_chance = sum(share ** len(members) for members in families for share in shares)
        if agreeing < max(0.9 * len(families), 3) and agreeing <= by_chance + 2 * math.sqrt(by_chance):
            return math.inf
        return 0.6 if agreeing > len(families) / 2 else 1

    def _near(self, form: Form) -> Iterator[tuple[Form, Nearness]]:
        """Only the texts that share most of its rarest keys are compared with it."""
        if form in self._members:
            yield form, Nearness.MISTYPED
        shared: Counter[Form] = Counter()
        left = POSTINGS
        for _, key in sorted((len(self._postings[key]), key) for key in _keys(form) if key in self._postings):
            shared.update(self._postings[key][:left])
            if (left := left - len(self._postings[key])) <= 0:
                break
        for other, _ in shared.most_common(COMPARED + 1):
            if other != form and (nearness := self._nearness(form.words, other.words)):
                yield other, nearness

    def _nearness(self, one: str, other: str) -> Nearness:
        """A change of the template's own words, such as "and" for "or", is never taken for a typo."""
        if not fuzz.ratio(one, other, score_cutoff=40):
            return Nearness.APART
        own = [" ".join(word for word in form.split() if word not in self._common) for form in (one, other)]
        edits, own_length = _edits_within(one, other), min(map(len, own))
        if own[0] != own[1] and edits <= min(1.6 + own_length / 60, 4):
            return Nearness.MISTYPED
        is_near = min(_edits(*own), 2 * edits) <= CHANGED * own_length
        return Nearness(own_length >= SHORTEST_WRAPPED and is_near)


def copies_among(tasks: Iterable[Task], *, words_only: bool = False) -> tuple[list[Task], Copies]:
    """The tasks that may have near-copies, in the order of their positions. Steps have their groups."""
    whole = (task for task in tasks if not (task.distinct or task.from_trace))
    ordered = sorted(whole, key=lambda task: (task.domain, task.hash))
    return ordered, _copies(tuple(Text.of(task, words_only=words_only) for task in ordered))


@lru_cache(maxsize=2)
def _copies(texts: tuple[Text, ...]) -> Copies:
    """One command reads its tasks several times."""
    return Copies(texts)
