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

Vector = NDArray[np.float64]


class Meaning:
    """A pool of examples: each one's text, its embedding, and the number of its answer."""

    def __init__(self, texts: Sequence[str], vectors: Sequence[ArrayLike], answers: Sequence[int]) -> None:
        self._texts, self._words, self._answers = texts, Index(texts), np.array(answers)
        # Some models put all texts close together. Seen from the pool's centre, every model spreads them.
        self._centre = np.mean(np.array(vectors), axis=0)
        self._directions = np.array([self._direction(each) for each in vectors])

    def likeness(self, text: str, vector: ArrayLike) -> Vector:
        """To each example."""
        return self._likeness(text, self._direction(vector))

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
        likeness = np.array(list(map(self._likeness, self._texts, self._directions)))
        return np.linalg.inv(likeness + RIDGE * np.eye(len(likeness))).astype(np.float64)

    def _likeness(self, text: str, direction: Vector) -> Vector:
        words, closeness = self._words.similarities(text), np.exp(FALL * (self._directions @ direction - 1))
        return np.asarray(WORD_WEIGHT * np.array(words) + MEANING_WEIGHT * closeness, np.float64)

    def _direction(self, vector: ArrayLike) -> Vector:
        offset: Vector = np.asarray(vector, np.float64) - self._centre
        return offset / (np.linalg.norm(offset) or 1)
