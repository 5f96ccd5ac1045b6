"""The lines of a text file, with a limit on their length."""

from collections.abc import Iterator
from pathlib import Path

from apexflow.errors import InputError

MAX_RECORD = 32_000_000
"""Characters in a line or a cell. A run that fills a context of a million tokens has an eighth of it."""
ENCODING = "utf-8-sig"


def read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding=ENCODING, newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD + 1), ""), 1):
            if len(line) > MAX_RECORD:
                raise InputError(
                    f"{path.name}, line {number}: a record may have at most {MAX_RECORD:,} characters. "
                    "Shorten this one or take it out."
                )
            yield line
