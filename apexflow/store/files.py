"""Files that appear whole or not at all, and do not go from under a reader."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from apexflow.core.errors import InputError
from apexflow.core.settings import FILE
from apexflow.core.values import Value

Found = TypeVar("Found")
Stored = TypeVar("Stored", bound=Value)
REWRITTEN = "Remove it: it is written afresh."
UNREAD_BYTES = 5_000_000
"""What is kept of earlier lines that could not be read: the newest."""
DATA = "data"
IGNORE_FILE = f"{DATA}/.gitignore"
IGNORED = "# Traces and releases. They hold your users' words: back them up, but not in git.\n*\n"


class AlteredError(InputError):
    """A stored file no longer holds what was written to it."""


def make_folder(folder: Path) -> None:
    """A fresh clone of a workspace has no `data`, and the one that is made must stay out of git."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    if folder.name == DATA and folder.with_name(FILE).exists():
        (folder.parent / IGNORE_FILE).write_text(IGNORED, encoding="utf-8")


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary path to write to, which is renamed to `path` if the block succeeds.

    A file that is not `durable` survives a killed process, but may be cut short by a loss of power.
    """
    make_folder(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as draft:
        draft.write_text(text, encoding="utf-8")


def write_owners(path: Path, content: bytes) -> None:
    """For a file of the owner's, which keeps its permissions, and stays a link if it is one."""
    with atomic(path := path.resolve()) as draft:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)


def read_value(path: Path, kind: type[Stored], remedy: str = "Restore it from a backup.") -> Stored | None:
    """None if there is no such file. `remedy` says what to do about a damaged one."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise AlteredError(f"{path} is damaged. {remedy}") from error


def note_written(path: Path) -> None:
    """For a file that is never removed. An empty one beside it shows its loss to `was_written`."""
    if not _witness(path).exists():
        _witness(path).touch()


def was_written(path: Path, loss: str) -> bool:
    """Refuses if it was, and is gone. `loss` is what comes of going on without it."""
    if _witness(path).exists() and not path.exists():
        raise AlteredError(
            f"{path} is missing. Restore it from a backup. To go on without it, remove {_witness(path)}: "
            f"then {loss}."
        )
    return path.exists()


def _witness(path: Path) -> Path:
    return path.with_suffix(".written")


def newest_lines(path: Path) -> list[bytes]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        if file.seek(max(path.stat().st_size - UNREAD_BYTES, 0)):
            file.readline()
        return file.readlines()


def until_changed(read: Callable[[str], Found]) -> Callable[[str], Found]:
    """Remembers what was found in each file. Paths are text, since there may be thousands."""
    known: dict[str, tuple[object, Found]] = {}

    def remembered(path: str) -> Found:
        facts = os.stat(path)  # noqa: PTH116
        mark = facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
        if not (held := known.get(path)) or held[0] != mark:
            held = known[path] = mark, read(path)
        return held[1]

    return remembered


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Holds off `remove_unless_read`. It writes nothing, and holds up no writer."""
    if not folder.is_dir():
        yield
        return
    with _opened(folder) as handle:
        with suppress(OSError):  # Not every file system can lock a folder.
            fcntl.flock(handle, fcntl.LOCK_SH)
        yield


def remove_unless_read(folder: Path, names: Sequence[str]) -> None:
    """For files that a merged one has replaced. Only a reader who began before that may still need them."""
    if not names:
        return
    with _opened(folder) as handle:
        try:
            os.fsync(handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        except OSError:
            pass
    for name in names:
        (folder / name).unlink(missing_ok=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)
