"""Records in a table of text, with any common separator."""

import csv
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from apexflow.errors import InputError
from apexflow.files.grid import HEADER_WITHIN, Line, find_header, records_under
from apexflow.files.names import count_known
from apexflow.files.reading import Records, Wanted
from apexflow.files.text import MAX_RECORD, read_lines

SEPARATORS = ",\t;|"
MAX_CELLS = 16_384


def read_csv(path: Path, wanted: Wanted) -> Records:
    separator, header = _layout(path, wanted.columns)
    advice = f", and quote text that holds {separator!r}"
    return records_under(header, _lines(path, separator), path.name, "line", advice)


def _lines(path: Path, separator: str) -> Iterator[Line]:
    """The rows that are not empty, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    reader = csv.reader(read_lines(path), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if len(row) > MAX_CELLS:
                raise InputError(f"{path.name}, line {number}: a row may have at most {MAX_CELLS:,} cells.")
            if any(cells := [cell.strip() for cell in row]):
                yield Line(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {number}: this row cannot be read ({error}). Close each quoted cell right "
            'before its separator, and write a quote inside one as "".'
        ) from error


def _layout(path: Path, columns: Collection[str]) -> tuple[str, Line]:
    """The separator and the header that give the most names hoped for, and then the most columns."""
    usual = "\t" if ".tsv" in path.name.lower() else ","
    separators = sorted(SEPARATORS, key=lambda mark: mark != usual)
    layouts = [(separator, find_header(_top(path, separator), columns)) for separator in separators]
    return max(layouts, key=lambda layout: (count_known(layout[1].cells, columns), layout[1].width))


def _top(path: Path, separator: str) -> list[Line]:
    lines: list[Line] = []
    # The wrong separator may well trip over quotes. With the right one, the full reading reports it.
    with suppress(InputError):
        lines.extend(islice(_lines(path, separator), HEADER_WITHIN))
    return lines
