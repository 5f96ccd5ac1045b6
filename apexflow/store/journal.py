"""Every decision, as numbered files that never change. Each names the hash of the one before it."""

import bisect
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.state import Events, State
from apexflow.core.values import Value
from apexflow.store.files import write_text

FORMAT_VERSION = 3


class Commit(Value):
    format: int
    number: int
    time: datetime
    previous: str | None
    events: Events
    state: State


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __len__(self) -> int:
        """Numbers have no gaps, so the last is found without listing the folder."""
        beyond = 1
        while self._path(beyond).exists():
            beyond *= 2
        return bisect.bisect(range(1, beyond), False, key=lambda number: not self._path(number).exists())

    def __iter__(self) -> Iterator[Commit]:
        return map(self.read, range(1, len(self) + 1))

    def __reversed__(self) -> Iterator[Commit]:
        return map(self.read, range(len(self), 0, -1))

    @property
    def format(self) -> int:
        """It rises only when the owner says so, since their production may run an older apexflow."""
        return next((commit.format for commit in reversed(self)), FORMAT_VERSION)

    def state(self) -> State:
        return next((commit.state for commit in reversed(self)), State())

    def read(self, number: int) -> Commit:
        path = self._path(number)
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= FORMAT_VERSION:
                return Commit.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is missing or damaged. Restore it from a backup.") from error
        raise InputError(
            f"{path} has format version {stored['format']}, and this apexflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade apexflow."
        )

    @contextmanager
    def writing(self) -> Iterator[State]:
        """Yields the state, which nobody else can change until the block ends."""
        from filelock import FileLock  # Readers in production do not pay for the import.

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            if (last := max(self.folder.glob("[0-9]*.json"), default=None)) and int(last.stem) != len(self):
                raise InputError(f"{self._path(len(self) + 1)} is missing. Restore it from a backup.")
            yield self.state()

    def append(self, events: Events, version: int | None = None) -> State:
        """Only inside `writing`. `version` sets a new journal's format, or raises an older one's."""
        last = len(self)
        commit = Commit(
            format=max(self.format, version or 1) if last else version or FORMAT_VERSION,
            number=last + 1,
            time=datetime.now(UTC),
            previous=self._hash(last),
            events=events,
            state=self.state().after(events),
        )
        write_text(self._path(commit.number), commit.model_dump_json(exclude_defaults=True))
        return commit.state

    def first_altered(self) -> Path | None:
        broken = (commit.number for commit in self if commit.previous != self._hash(commit.number - 1))
        return next((self._path(number - 1) for number in broken), None)

    def _hash(self, number: int) -> str | None:
        return hashlib.sha256(self._path(number).read_bytes()).hexdigest() if number else None

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:08}.json"
