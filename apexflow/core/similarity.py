"""Nearest texts by TF-IDF. Plain Python, because production renders prompts without scikit-learn."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from apexflow.core.values import normalise

GRAM = 4
PAIR = re.compile(r"(?=([\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2}))")
"""Of Chinese, Japanese or Korean characters, since most words there are shorter than `GRAM`."""


class Index:
    def __init__(self, texts: Sequence[str], by_pairs: bool = True) -> None:
        self._by_pairs = by_pairs
        counted = [self._terms(text) for text in texts]
        spread = Counter(term for terms in counted for term in terms)
        self._texts = texts
        self._rarity = {term: 1 + math.log((1 + len(texts)) / (1 + n)) for term, n in spread.items()}
        # Two flat lists for each term are quicker to walk than one of pairs.
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._weights: dict[str, list[float]] = defaultdict(list)
        for position, terms in enumerate(counted):
            for term, weight in self._vector(terms).items():
                self._positions[term].append(position)
                self._weights[term].append(weight)

    def _terms(self, text: str) -> Counter[str]:
        """Words, and runs of letters within them, so that typos and inflections still match."""
        text = normalise(text)
        words = [f" {word} " for word in re.findall(r"\w+", text)]
        grams = (word[at : at + GRAM] for word in words for at in range(len(word) - GRAM + 1))
        return Counter([*words, *grams, *(PAIR.findall(text) if self._by_pairs else ())])

    def _vector(self, terms: Counter[str]) -> dict[str, float]:
        weights = {t: (1 + math.log(n)) * self._rarity[t] for t, n in terms.items() if t in self._rarity}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def similarities(self, text: str) -> list[float]:
        cosines = [0.0] * len(self._texts)
        for term, weight in self._vector(self._terms(text)).items():
            for position, other in zip(self._positions[term], self._weights[term], strict=True):
                cosines[position] += weight * other
        return cosines

    def terms(self) -> Iterator[tuple[list[int], list[float]]]:
        """For each term, the texts that hold it, and its weight in each."""
        return zip(self._positions.values(), self._weights.values(), strict=True)

    def similarity_without(self, text: str, position: int, part: str) -> float:
        """To the text at `position`, as if `part` were not in it."""
        rest = self._vector(self._counted[position] - self._terms(part))
        return sum(weight * rest.get(term, 0) for term, weight in self._vector(self._terms(text)).items())

    @cached_property
    def _counted(self) -> list[Counter[str]]:
        return list(map(self._terms, self._texts))


def highest(scores: Sequence[float] | Sequence[tuple[float, float]], count: int) -> list[int]:
    return heapq.nlargest(count, range(len(scores)), key=scores.__getitem__)
