"""Lays several chats out as one sequence, in which what they begin with alike is read once.

The tokens form a tree, and each attends only to those on its way from the root. So each chat gets the
result that it would get alone, and a long system prompt is paid for once in a step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

PACK_TOKENS = 2048
"""What a pack may hold beyond its first reply. Attention grows with the square of the whole."""


class TokenTurn(NamedTuple):
    """One reply to learn, as tokens. Only `reply` counts towards the loss."""

    prompt: Sequence[int]
    reply: Sequence[int]


@dataclass
class Pack:
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Where each of `targets` is predicted."""
    targets: list[int] = field(default_factory=list)
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, turn: TokenTurn) -> None:
        at, path = -1, []
        for token in (*turn.prompt, *turn.reply[:-1]):
            if (at, token) not in self._nodes:
                self._nodes[at, token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(at)
            path.append(at := self._nodes[at, token])
        self.places += path[-len(turn.reply) :]
        self.targets += turn.reply

    def growth(self, turn: TokenTurn) -> int:
        at, whole = -1, (*turn.prompt, *turn.reply[:-1])
        for shared, token in enumerate(whole):
            if (at := self._nodes.get((at, token), -1)) < 0:
                return len(whole) - shared
        return 0

    def mask(self) -> np.ndarray:
        """Row by row, the tokens that each may see."""
        seen = np.eye(len(self.tokens), dtype=bool)
        for at, parent in enumerate(self.parents):
            if parent >= 0:
                seen[at] |= seen[parent]
        return seen


def packs(turns: Sequence[TokenTurn]) -> Iterator[Pack]:
    pack, room = Pack(), 0
    for turn in turns:
        if pack.tokens and len(pack.tokens) + pack.growth(turn) > room:
            yield pack
            pack = Pack()
        is_first = not pack.tokens
        pack.add(turn)
        room = len(pack.tokens) + PACK_TOKENS if is_first else room
    yield pack
