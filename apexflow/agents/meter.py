"""Counts calls against a limit, and pays for none twice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apexflow.models.model import Message, Model, Reply
from apexflow.progress import Advance
from apexflow.store.cache import Cache, Kept
from apexflow.values import digest


class Meter:
    """A call that an earlier stage paid for is free. One that this stage paid for is charged even when it
    comes from the cache, so a step that is run again, or beside another of its stage, decides the same way.
    """

    def __init__(self, cache: Cache, stage: str, limit: int, advance: Advance = lambda calls: None) -> None:
        self.cache, self.stage, self.limit = cache, stage, limit
        self._advance = advance
        self._paid: set[str] = set()
        self._failed: list[str] = []

    @property
    def spent(self) -> int:
        return len(self._paid) + len(self._failed)

    @property
    def left(self) -> int:
        return self.limit - self.spent

    def call(self, key: str, kind: type[Kept], make: Callable[[], Kept]) -> Kept:
        try:
            value, payer = self.cache.fetch(key, kind, make, self.stage)
        except Exception:
            self._failed.append(key)
            self._advance(1)
            raise
        if payer == self.stage and key not in self._paid:
            self._paid.add(key)
            self._advance(1)
        return value


@dataclass(frozen=True)
class MeteredModel:
    model: Model
    meter: Meter

    @property
    def digest(self) -> str:
        return self.model.digest

    @property
    def context(self) -> int:
        return self.model.context

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Reply:
        def send() -> Reply:
            return self.model.chat(
                messages, max_tokens=max_tokens, schema=schema, temperature=temperature, seed=seed
            )

        # At temperature 0 the seed changes nothing, so a repeat is free.
        key = digest(self.digest, messages, max_tokens, schema, temperature, seed if temperature else 0)
        return self.meter.call(key, Reply, send)
