"""A store that keeps its journal, objects and cache in memory, so that a simulation can run many ticks."""

from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

from apexflow.core.state import State
from apexflow.core.values import digest
from apexflow.store.journal import Commit, Journal
from apexflow.store.store import Store

NOW = datetime.now(UTC)


class MemoryJournal(Journal):
    def __init__(self):
        self.commits = []

    def __len__(self):
        return len(self.commits)

    def __reversed__(self):
        return reversed(self.commits)

    def read(self, number):
        return self.commits[number - 1]

    def having(self, *events):
        return [each.number for each in self.commits if any(getattr(each.events, name) for name in events)]

    def state(self):
        return self.commits[-1].state if self.commits else State()

    def writing(self):
        return nullcontext(self.state())

    def append(self, events, version=None):
        state, number = self.state().after(events), len(self) + 1
        self.commits.append(
            Commit(format=2, number=number, time=NOW, previous=None, events=events, state=state)
        )
        return state

    def first_altered(self):
        return None


class MemoryCache(dict):
    def fetch(self, key, kind, make, payer):
        return self.get(key) or self.setdefault(key, (make(), payer))

    def remember(self, key, kind, make):
        return self.fetch(key, kind, make, "")[0]

    def trim(self, limit):
        pass


class NoTraces:
    parts = SimpleNamespace(merge=lambda: None)

    def add(self, traces):
        return 0

    def pin(self):
        return ()

    def count_logged(self):
        return 0, 0


class MemoryStore(Store):
    traces = NoTraces()

    def __init__(self, folder):
        super().__init__(folder)
        self.journal, self.cache, self.objects = MemoryJournal(), MemoryCache(), {}

    def keep(self, value):
        self.objects[key := digest(value)] = value
        return key

    def get(self, kind, key):
        return self.objects[key]
