"""What each call to a model or to the owner's agent took. It holds no text, and no decision reads it."""

import gzip
import os
import socket
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import chain, groupby
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.spend import Spend
from apexflow.core.values import Value, digest
from apexflow.store.files import atomic, make_folder, remove_unless_read, until_changed

MONTH = len("2025-01")


class Role(StrEnum):
    WRITER = "writer"
    AGENT = "agent"
    JUDGE = "judge"


class Ending(StrEnum):
    ANSWERED = "answered"
    CUT_OFF = "cut off"
    NO_ANSWER = "no answer"
    FAILED = "failed"


class Call(Value):
    time: datetime
    stage: str
    role: Role
    model: str | None
    ending: Ending
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None = None
    seconds: float | None
    estimated: bool = False
    money: float | None = None
    tick: int | None = None
    attempt: str | None = None
    """Its slot and domain."""
    profile: str | None = None

    @property
    def spend(self) -> Spend:
        return Spend.of_call(self.input_tokens, self.output_tokens, self.money, self.seconds)


@dataclass(frozen=True)
class CallLog:
    """JSON lines, in a file for each day and machine: appending is atomic only within one machine.

    A month that is over is packed into one file, which replaces its days from the moment that it is there.
    A day that comes after that is read once the next `pack` has added it.
    """

    folder: Path

    def add(self, call: Call) -> None:
        make_folder(self.folder)
        path = self.folder / f"{call.time:%Y-%m-%d}-{digest(socket.gethostname())[:8]}.jsonl"
        file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            # The line break comes first, so that a line that was cut short spoils no other.
            os.write(file, b"\n" + call.model_dump_json().encode())
        finally:
            os.close(file)

    def of_tick(self, tick: int, since: datetime) -> Iterator[Call]:
        """Of every run that worked on it. A day is allowed for a worker whose clock is behind."""
        mark = f'"tick":{tick},'.encode()
        for path in self.files(f"{since - timedelta(days=1):%Y-%m-%d}"):
            for line in (line for line in _lines(path) if mark in line):
                with suppress(ValueError):
                    yield Call.model_validate_json(line)

    def files(self, first_day: str = "") -> list[Path]:
        packed = sorted(path for path in self.folder.glob("*.jsonl.gz") if path.name >= first_day[:MONTH])
        for path in packed:
            _check(str(path))
        months = {path.name[:MONTH] for path in packed}
        days = (path for path in self._days() if path.name >= first_day)
        return [*packed, *(path for path in days if path.name[:MONTH] not in months)]

    def pack(self) -> None:
        """Only inside `one_run`. Two days are left for a worker whose clock is behind."""
        open_month = f"{datetime.now(UTC) - timedelta(days=2):%Y-%m}"
        over = [path for path in self._days() if path.name < open_month]
        for month, days in groupby(over, lambda path: path.name[:MONTH]):
            _add_to(self.folder / f"{month}.jsonl.gz", list(days))
        remove_unless_read(self.folder, [path.name for path in over])

    def _days(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"))


def _add_to(packed: Path, days: Sequence[Path]) -> None:
    """A day may have come late, or be packed already by a run that was cut off. Each call is kept once."""
    seen = Counter[int]()
    with atomic(packed) as draft, gzip.open(draft, "wb", compresslevel=6) as file:
        if packed.exists():
            _check(str(packed))
            for line in _lines(packed):
                seen[hash(line)] += 1
                file.write(b"\n" + line)
        for line in chain.from_iterable(map(_lines, days)):
            if seen[hash(line)]:
                seen[hash(line)] -= 1
            else:
                file.write(b"\n" + line)


def _lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        yield from filter(None, map(bytes.strip, file))


@until_changed
def _check(path: str) -> None:
    try:
        with gzip.open(path) as file:
            file.seek(0, os.SEEK_END)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} is damaged. Restore it, or delete it to lose only that month's list of calls."
        ) from error
