"""Counts calls against a limit, and pays for none twice."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from apexflow.models.model import Message, Model, Reply
from apexflow.progress import Advance
from apexflow.store.cache import Cache, Kept
from apexflow.values import digest

_in_flight: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
_in_flight_guard = threading.Lock()


@contextmanager
def alone(key: Hashable) -> Iterator[None]:
    """Threads that want the same call take turns, so that the later ones find it in the cache."""
    with _in_flight_guard:
        turn = _in_flight.setdefault(key, threading.Semaphore())
    with turn:
        yield


class Charges(NamedTuple):
    paid: Sequence[str] = ()
    failed: Sequence[str] = ()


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
            with alone(key):
                value, payer = self.cache.fetch(key, kind, make, self.stage)
        except Exception:
            self.charge(Charges(failed=[key]))
            raise
        if payer == self.stage:
            self.charge(Charges(paid=[key]))
        return value

    @property
    def charges(self) -> Charges:
        return Charges(sorted(self._paid), list(self._failed))

    def charge(self, charges: Charges) -> None:
        """Also takes what a meter of the same stage counted in another process."""
        new = set(charges.paid) - self._paid
        self._paid |= new
        self._failed += charges.failed
        if calls := len(new) + len(charges.failed):
            self._advance(calls)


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

        return self.meter.call(
            request_key(self, messages, max_tokens, schema, temperature, seed), Reply, send
        )


def request_key(
    model: Model, messages: Sequence[Message], max_tokens: int, schema: object, temperature: float, seed: int
) -> str:
    """At temperature 0 the seed changes nothing, so a repeat is free."""
    return digest(model.digest, messages, max_tokens, schema, temperature, seed if temperature else 0)
