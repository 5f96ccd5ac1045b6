"""The lines of a text file, with a limit on their length."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from apexflow.core.errors import InputError

MAX_RECORD = 32_000_000
"""Characters in a line or a cell. A run that fills a context of a million tokens has an eighth of it."""
NOT_UTF8 = "this is not UTF-8 text. Correct it, or save the file again with the encoding UTF-8."
_BAD_BYTE = re.compile("[\udc80-\udcff]")


def open_text(path: Path, newline: str | None = None) -> TextIO:
    """Bytes that are not UTF-8 are kept for `has_bad_bytes` to find, so that they spoil only their record."""
    return path.open(encoding="utf-8-sig", errors="surrogateescape", newline=newline)


def has_bad_bytes(text: str) -> bool:
    return not text.isascii() and bool(_BAD_BYTE.search(text))


def read_lines(path: Path) -> Iterator[str]:
    with open_text(path, newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD + 1), ""), 1):
            if len(line) > MAX_RECORD:
                raise InputError(
                    f"{path.name}, line {number}: a record may have at most {MAX_RECORD:,} characters. "
                    "Shorten this one or take it out."
                )
            yield line
