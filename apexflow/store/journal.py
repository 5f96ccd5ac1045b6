"""Every decision, as numbered files that never change. Each names the hash of the one before it.

A file beside the folder, the head, names the last, whose loss would otherwise put an older release live.
It is written after the commit, and not at all by earlier versions, so it may be behind.
"""

import bisect
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from apexflow.core.errors import InputError
from apexflow.core.state import Events, State
from apexflow.core.values import Value
from apexflow.store.files import REWRITTEN, AlteredError, make_folder, read_value, until_changed, write_text

FORMAT_VERSION = 3
NAME = re.compile(r"\d{8}\.json")
PREVIOUS = re.compile(rb'"previous": ?"(\w+)"')
INDEXED = ("release", "move", "proof", "tick")


class Commit(Value):
    format: int
    number: int
    time: datetime
    previous: str | None
    events: Events
    state: State


class Head(Value):
    number: int = 0
    hash: str | None = None


class Link(NamedTuple):
    """What is known of a commit without parsing it."""

    hash: str
    previous: str | None
    events: tuple[str, ...]
    """Those of `INDEXED` that it may have."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self._head_path = folder, folder.with_suffix(".head")
        self._links: list[Link] = []

    def __len__(self) -> int:
        head, last = self._head(), self.reach()
        if last < head.number or not head.number or (last == head.number and self._hash(last) != head.hash):
            return len(self.check())
        return last

    def __iter__(self) -> Iterator[Commit]:
        return map(self.read, range(1, len(self) + 1))

    def __reversed__(self) -> Iterator[Commit]:
        return map(self.read, range(len(self), 0, -1))

    def reach(self) -> int:
        """The last number if no file is lost. It opens no file, and does not list the folder."""
        beyond = 1
        while self._path(beyond).exists():
            beyond *= 2
        return bisect.bisect(range(1, beyond), False, key=lambda number: not self._path(number).exists())

    def having(self, *events: str) -> list[int]:
        """The numbers of the commits that may have one of these events, so that no other is parsed."""
        links = self._links if len(self) == len(self._links) else self.check()
        return [number for number, link in enumerate(links, 1) if any(each in link.events for each in events)]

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
            if stored["format"] <= FORMAT_VERSION and stored["number"] == number:
                return Commit.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._lost(number) from error
        if stored["format"] <= FORMAT_VERSION:
            raise self._lost(number)
        raise InputError(
            f"{path} has format version {stored['format']}, and this apexflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade apexflow."
        )

    @contextmanager
    def writing(self) -> Iterator[State]:
        """Yields the state, which nobody else can change until the block ends."""
        from filelock import FileLock  # Readers in production do not pay for the import.

        make_folder(self.folder)
        with FileLock(self.folder / ".lock"):
            self._note_head(len(self.check()))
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
        self._note_head(commit.number)
        return commit.state

    def check(self) -> list[Link]:
        """Refuses a journal of which any file is lost or changed."""
        links, broken = self._follow()
        if broken:
            self.read(broken)  # It may be of a later format.
            raise self._lost(broken)
        self._links = links
        return links

    def first_altered(self) -> Path | None:
        return self._path(broken) if (broken := self._follow()[1]) else None

    def _follow(self) -> tuple[list[Link], int | None]:
        """From the last back, since each file vouches for the one before it. Stops at one that is wrong."""
        head = self._head()
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208
        last = max([head.number, *(int(name[:8]) for name in names if NAME.fullmatch(name))])
        links: list[Link] = []
        for number in range(last, 0, -1):
            try:
                link = _link(f"{self.folder}/{number:08}.json")
            except OSError:
                return [], number
            known = [
                *(later.previous for later in links[-1:]),
                *([head.hash] if number == head.number else []),
            ]
            if any(each != link.hash for each in known):
                return [], number
            if not known:
                self.read(number)
            links.append(link)
        return links[::-1], None

    def _lost(self, number: int) -> AlteredError:
        return AlteredError(
            f"{self._path(number)} is missing or damaged. Restore it from a backup. With no backup, remove "
            f"it, the files after it and {self._head_path}: that undoes every decision from there on."
        )

    def _head(self) -> Head:
        return read_value(self._head_path, Head, REWRITTEN) or Head()

    def _note_head(self, number: int) -> None:
        if number > self._head().number:
            with suppress(OSError):  # The commit stands, and the next one tries again.
                write_text(self._head_path, Head(number=number, hash=self._hash(number)).model_dump_json())

    def _hash(self, number: int) -> str | None:
        return _link(str(self._path(number))).hash if number else None

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:08}.json"


class JournalSoFar(Journal):
    """Only for reading. It ends where the journal did when this was made."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.folder)
        self._length = len(journal)

    def __len__(self) -> int:
        return self._length

    def check(self) -> list[Link]:
        self._links = super().check()[: self._length]
        return self._links


@until_changed
def _link(path: str) -> Link:
    data = Path(path).read_bytes()
    previous = PREVIOUS.search(data, 0, 300)
    compact = data.replace(b'": {', b'":{')
    found = tuple(name for name in INDEXED if b'"%s":{' % name.encode() in compact)
    return Link(hashlib.sha256(data).hexdigest(), previous[1].decode() if previous else None, found)
