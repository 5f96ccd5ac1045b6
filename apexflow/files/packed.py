"""Compressed files, and the limit on what they may expand to."""

import gzip
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from apexflow.core.errors import InputError

MAX_EXPANSION = 200
"""Times the file's own size. Logs compress 5 to 50 times, and a bomb 1,000."""
ALWAYS_ALLOWED = 200_000_000


def _open_zstd(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **dict.fromkeys((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), _open_zstd),  # pzstd starts with the second.
}
"""By a file's first bytes."""


def check_expansion(path: Path, size: int) -> None:
    if size > max(ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path.name} expands past the limit for a compressed file, which is {MAX_EXPANSION} times its "
            f"size or {ALWAYS_ALLOWED // 10**6} MB. If you trust it, unpack it or save it as CSV first."
        )


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if compressed, what it holds: under its name, in a private temporary folder."""
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    with path.open("rb") as file:
        start = file.read(4)
    if not (opener := next((each for opening, each in OPENERS.items() if start.startswith(opening)), None)):
        yield path
        return
    _measure(path, opener)
    with TemporaryDirectory(prefix="apexflow-") as folder:
        with opener(path) as packed, (plain := Path(folder) / path.name).open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        yield plain


def _measure(path: Path, opener: Callable[[Path], Any]) -> None:
    """Before anything is written, so that a bomb fills no disk."""
    size = 0
    try:
        with opener(path) as packed:
            while chunk := packed.read(2**20):
                check_expansion(path, size := size + len(chunk))
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"{path.name} is cut short or damaged ({error}). Copy it again.") from error
