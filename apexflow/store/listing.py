"""A folder's files with their checksums, in a file beside it. By this a lost or changed one is noticed.

A file is listed after it is written, so one that is not listed is taken as it is.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field

from apexflow.core.values import Value
from apexflow.store.files import REWRITTEN, AlteredError, read_value, until_changed, write_text

LARGE = 64_000_000
"""Bytes from which a file is not summed again for as long as it has its size and time."""


class Checksum(Value):
    size: int
    time: int
    crc: int


class Listed(Value):
    files: dict[str, Checksum | None] = Field(default_factory=dict)
    """None while a file is being replaced."""


class Listing:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder.parent / f"{folder.name}.listing"

    def read(self) -> dict[str, Checksum | None]:
        return (read_value(self.path, Listed, REWRITTEN) or Listed()).files

    def first_wrong(self) -> Path | None:
        while True:
            listed = self.read()
            wrong = next((name for name in listed if not _matches(self.folder / name, listed[name])), None)
            if wrong is None:
                return None
            if self.read() == listed:  # Otherwise a writer was at work on it.
                return self.folder / wrong

    def lost(self, path: Path) -> AlteredError:
        other = " If an earlier version of apexflow has written here since, first remove only the listing."
        return AlteredError(
            f"{path} is missing or damaged. Restore it from a backup. To go on without what it held, "
            f"remove both it and {self.path}.{other * path.exists()}"
        )

    def update(self, added: Iterable[str], dropped: Iterable[str] = ()) -> None:
        """Only under the folder's lock, as is `replacing`."""
        gone, listed = set(dropped), self.read()
        files = listed | {name: _checksum(str(self.folder / name)) for name in added}
        if (files := {name: each for name, each in files.items() if name not in gone}) != listed:
            self._write(files)

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Yields the path at which to put a file, new or not."""
        if name in (listed := self.read()):
            self._write(listed | {name: None})
        yield self.folder / name
        self.update([name])

    def _write(self, files: dict[str, Checksum | None]) -> None:
        write_text(self.path, Listed(files=files).model_dump_json())


def _matches(path: Path, listed: Checksum | None) -> bool:
    try:
        found = path.stat()
        if listed is None or (LARGE < found.st_size == listed.size and found.st_mtime_ns == listed.time):
            return True
        return found.st_size == listed.size and _checksum(str(path)).crc == listed.crc
    except FileNotFoundError:
        return False


@until_changed
def _checksum(path: str) -> Checksum:
    crc, found = 0, Path(path).stat()
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return Checksum(size=found.st_size, time=found.st_mtime_ns, crc=crc)
