"""One model on several hosts. Each call goes to the host that has the least to do."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import Message, Model, Reply, name_of
from apexflow.models.client import shown

REST_SECONDS = 60
"""How long a host that failed is asked only if the others fail too."""

# Kept outside the model, so that it can be pickled, and so that the writer and the agent share them.
_lock = threading.Lock()
_busy: Counter[str] = Counter()
_resting_until: dict[str, float] = {}


@dataclass(frozen=True)
class Spread:
    models: Mapping[str, Model]
    """By host."""

    def __post_init__(self) -> None:
        if odd := [host for host, model in self.models.items() if model.digest != self.digest]:
            raise InputError(
                f"{shown(next(iter(self.models)))} and {shown(odd[0])} hold different weights under one "
                "name, so results would depend on the host. Pull the model again on both, or list one."
            )

    @property
    def name(self) -> str:
        return name_of(next(iter(self.models.values())))

    @property
    def digest(self) -> str:
        return next(iter(self.models.values())).digest

    @property
    def context(self) -> int:
        return next(iter(self.models.values())).context

    def chat(
        self,
        messages: Sequence[Message],
        *,
        max_tokens: int,
        schema: Mapping[str, Any] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> Reply:
        untried = list(self.models)
        while True:
            with _least_busy(untried) as host:
                try:
                    return self.models[host].chat(
                        messages, max_tokens=max_tokens, schema=schema, temperature=temperature, seed=seed
                    )
                except OutageError:
                    _resting_until[host] = time.monotonic() + REST_SECONDS
                    untried.remove(host)
                    if not untried:
                        raise


@contextmanager
def _least_busy(hosts: Sequence[str]) -> Iterator[str]:
    with _lock:
        now = time.monotonic()
        host = min(hosts, key=lambda each: (_resting_until.get(each, now) > now, _busy[each]))
        _busy[host] += 1
    try:
        yield host
    finally:
        with _lock:
            _busy[host] -= 1
