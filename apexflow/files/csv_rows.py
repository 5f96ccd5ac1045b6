"""Records in a table of text, with any common separator."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Self

from apexflow.core.errors import InputError
from apexflow.files.grid import HEADER_WITHIN, GridLine, find_header, records_under
from apexflow.files.names import count_known
from apexflow.files.reading import Records, Wanted
from apexflow.files.text import MAX_RECORD, NOT_UTF8, has_bad_bytes, read_lines

SEPARATORS = ",\t;|"
MAX_CELLS = 16_384
MAX_REPEATED = 1_000_000
"""Lines that may be read again after bad quotes, besides ten for each one passed: time stays linear."""


def read_csv(path: Path, wanted: Wanted) -> Records:
    separator, header = _layout(path, wanted.columns)
    if header.fault:
        raise InputError(f"{path.name}, line {header.number}: {header.fault}")
    advice = f", and quote text that holds {separator!r}"
    return records_under(header, _lines(path, separator), path.name, "line", advice)


class _Source:
    """A file's lines. Those that an unclosed quote has swallowed can be read again."""

    def __init__(self, path: Path) -> None:
        self.lines, self.again, self.taken = read_lines(path), deque[str](), list[str]()
        self.number, self.repeated = 1, 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        self.taken.append(line := self.again.popleft() if self.again else next(self.lines))
        return line

    def end_row(self, *, is_one_line: bool = False) -> tuple[int, str]:
        """The line on which the row started, and its text."""
        number, taken, self.taken = self.number, self.taken, []
        if is_one_line:
            self.again.extendleft(reversed(taken[1:]))
            self.repeated += len(taken) - 1
            del taken[1:]
        self.number += len(taken)
        return number, "".join(taken)


def _lines(path: Path, separator: str) -> Iterator[GridLine]:
    """The rows that are not empty, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    source = _Source(path)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            if (row := next(reader, None)) is None:
                return
            number, text = source.end_row()
            fault = NOT_UTF8 if has_bad_bytes(text) else ""
        except csv.Error as error:
            is_hopeless = "field limit" in str(error) or source.repeated > MAX_REPEATED + 10 * source.number
            number, text = source.end_row(is_one_line=True)
            fault = (
                f"this row cannot be read ({error}). Close each quoted cell right before its separator, "
                'and write a quote inside one as "".'
            )
            if is_hopeless:
                raise InputError(f"{path.name}, line {number}: {fault}") from error
            row = text.replace('"', "").split(separator, MAX_CELLS)
        if len(row) > MAX_CELLS:
            raise InputError(f"{path.name}, line {number}: a row may have at most {MAX_CELLS:,} cells.")
        if any(cells := [cell.strip() for cell in row]) or fault:
            yield GridLine(number, cells, fault)


def _layout(path: Path, columns: Collection[str]) -> tuple[str, GridLine]:
    """The separator and the header that give the most names hoped for, and then the most columns."""
    usual = "\t" if ".tsv" in path.name.lower() else ","
    separators = sorted(SEPARATORS, key=lambda mark: mark != usual)
    layouts = [(separator, find_header(_top(path, separator), columns)) for separator in separators]
    return max(layouts, key=lambda layout: (count_known(layout[1].cells, columns), layout[1].width))


def _top(path: Path, separator: str) -> list[GridLine]:
    lines: list[GridLine] = []
    # The wrong separator may well trip over quotes. With the right one, the full reading reports it.
    with suppress(InputError):
        top = islice(_lines(path, separator), HEADER_WITHIN)
        lines.extend(takewhile(lambda line: line.fault in ("", NOT_UTF8), top))
    return lines
