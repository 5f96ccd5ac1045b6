"""Nearest examples by what a text means as well as by its words. Imported only for a release that asks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from apexflow.core.similarity import Index

WORD_WEIGHT, MEANING_WEIGHT = 0.5, 2
FALL = 2
"""How quickly likeness of meaning falls with the cosine."""
RIDGE = 1
"""The more of it, the less one example with a wrong answer can decide."""
END_BYTES = 400

Vector = NDArray[np.float64]


class Meaning:
    """A pool of examples: each one's words, its embedding, and the number of its answer."""

    def __init__(self, words: Index, vectors: Sequence[ArrayLike], answers: Sequence[int]) -> None:
        self._words, self._answers = words, np.array(answers)
        # Some models put all texts close together. Seen from the pool's centre, every model spreads them.
        self._centre = np.mean(np.array(vectors), axis=0)
        self._directions = np.array([self._direction(each) for each in vectors])

    def likeness(self, text: str, vector: ArrayLike) -> Vector:
        """To each example."""
        return _likeness(np.array(self._words.similarities(text)), self._directions @ self._direction(vector))

    def support(self, likeness: Vector, without: Sequence[int]) -> Vector:
        """For each example, how well its answer fits a text, by kernel ridge regression on the pool.

        It is exactly what it would be if the examples at `without` had been left out of the regression.
        """
        weights = self._inverse @ likeness
        if left := list(without):
            weights -= self._inverse[:, left] @ np.linalg.solve(
                self._inverse[np.ix_(left, left)], weights[left]
            )
        return np.asarray(np.bincount(self._answers, weights)[self._answers], np.float64)

    @cached_property
    def _inverse(self) -> Vector:
        words = np.zeros((size := len(self._answers), size))
        for positions, weights in self._words.terms():
            words[np.ix_(positions, positions)] += np.outer(weights, weights)
        likeness = _likeness(words, self._directions @ self._directions.T)
        return np.linalg.inv(likeness + RIDGE * np.eye(size)).astype(np.float64)

    def _direction(self, vector: ArrayLike) -> Vector:
        offset: Vector = np.asarray(vector, np.float64) - self._centre
        return offset / (np.linalg.norm(offset) or 1)


def ends_of(text: str) -> str:
    """An embedder reads only so much, and what a long chat now asks is at its end."""
    if len(whole := text.encode(errors="replace")) <= 2 * END_BYTES:
        return text
    return b" ".join([whole[:END_BYTES], whole[-END_BYTES:]]).decode(errors="ignore")


def _likeness(by_words: Vector, cosines: Vector) -> Vector:
    return np.asarray(WORD_WEIGHT * by_words + MEANING_WEIGHT * np.exp(FALL * (cosines - 1)), np.float64)
