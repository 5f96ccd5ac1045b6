"""A store that keeps its journal, objects and cache in memory, so that a simulation can run many ticks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from apexflow.core.state import Events, State
from apexflow.core.trace import Trace
from apexflow.core.values import Value, digest
from apexflow.store.cache import Kept as Cached
from apexflow.store.journal import Commit, Journal
from apexflow.store.store import Kept, Store

NOW = datetime.now(UTC)


class MemoryJournal(Journal):
    def __init__(self) -> None:
        self.commits = []

    def __len__(self) -> int:
        return len(self.commits)

    def __reversed__(self) -> Iterator[Commit]:
        return reversed(self.commits)

    def read(self, number: int) -> Commit:
        return self.commits[number - 1]

    def having(self, *events: str) -> list[int]:
        return [each.number for each in self.commits if any(getattr(each.events, name) for name in events)]

    def state(self) -> State:
        return self.commits[-1].state if self.commits else State()

    def writing(self) -> AbstractContextManager[State]:
        return nullcontext(self.state())

    def append(self, events: Events, version: int | None = None) -> State:
        state, number = self.state().after(events), len(self) + 1
        self.commits.append(
            Commit(format=2, number=number, time=NOW, previous=None, events=events, state=state)
        )
        return state

    def first_altered(self) -> None:
        return None


class MemoryCache(dict):
    def fetch(
        self, key: str, kind: type[Cached], make: Callable[[], Cached], payer: str
    ) -> tuple[Cached, str]:
        return self.get(key) or self.setdefault(key, (make(), payer))

    def remember(self, key: str, kind: type[Cached], make: Callable[[], Cached]) -> Cached:
        return self.fetch(key, kind, make, "")[0]

    def trim(self, limit: int) -> None:
        pass


class NoTraces:
    parts = SimpleNamespace(merge=lambda: None)

    def add(self, traces: Iterable[Trace]) -> int:
        return 0

    def fetch(self, ids: Iterable[str]) -> list[Trace]:
        return []

    def pin(self) -> tuple[str, ...]:
        return ()

    def count_logged(self) -> tuple[int, int]:
        return 0, 0


class MemoryStore(Store):
    traces = NoTraces()

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder)
        self.journal, self.cache, self.objects = MemoryJournal(), MemoryCache(), {}

    def keep(self, value: Value) -> str:
        self.objects[key := digest(value)] = value
        return key

    def get(self, kind: type[Kept], key: str) -> Kept:
        return self.objects[key]
