"""Compressed files, and the limit on what they may expand to."""

import gzip
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from apexflow.core.errors import InputError

MAX_EXPANSION = 200
"""Times the file's own size. Logs compress 5 to 50 times, and a bomb 1,000."""
ALWAYS_ALLOWED = 200_000_000


def check_expansion(path: Path, size: int) -> None:
    if size > max(ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path.name} expands past the limit for a compressed file, which is {MAX_EXPANSION} times its "
            f"size or {ALWAYS_ALLOWED // 10**6} MB. If you trust it, unpack it or save it as CSV first."
        )


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if it is gzip, what it holds: under its name, in a private temporary folder."""
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    if not is_gzip:
        yield path
        return
    _measure(path)
    with TemporaryDirectory(prefix="apexflow-") as folder:
        with gzip.open(path) as packed, (plain := Path(folder) / path.name).open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        yield plain


def _measure(path: Path) -> None:
    """Before anything is written, so that a bomb fills no disk."""
    try:
        with gzip.open(path) as packed:
            while packed.read(2**20):
                check_expansion(path, packed.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path.name} is cut short or damaged ({error}). Copy it again.") from error
