"""One model on several hosts. Each call goes to the host that has the least to do."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import ChatRequest, Model, Reply, Wrapper
from apexflow.models.client import shown

REST_SECONDS = 60
"""How long a host that failed is asked only if the others fail too."""

# Kept outside the model, so that it can be pickled, and so that the writer and the agent share them.
_lock = threading.Lock()
_busy: Counter[str] = Counter()
_resting_until: dict[str, float] = {}


class Spread(Wrapper):
    def __init__(self, models: Mapping[str, Model]) -> None:
        """`models` are by host."""
        super().__init__(next(iter(models.values())))
        self.models = models
        if odd := [host for host, model in models.items() if model.digest != self.digest]:
            raise InputError(
                f"{shown(next(iter(models)))} and {shown(odd[0])} hold different weights under one "
                "name, so results would depend on the host. Pull the model again on both, or list one."
            )

    def answer(self, request: ChatRequest) -> Reply:
        untried = list(self.models)
        while True:
            with _least_busy(untried) as host:
                try:
                    return self.models[host].answer(request)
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
