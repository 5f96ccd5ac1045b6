"""Records in a table of text, as spreadsheets save it: any common separator, perhaps under a title."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from apexflow.errors import InputError
from apexflow.files.names import count_known, fold
from apexflow.files.text import MAX_RECORD, read_lines

SEPARATORS = ",\t;|"
HEADER_WITHIN = 30


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def read_csv(path: Path, columns: Collection[str]) -> Iterator[tuple[str, Any]]:
    separator, header = _layout(path, columns)
    names = [name or f"column {number}" for number, name in enumerate(header.cells, 1)]
    if repeated := [name for name, count in Counter(map(fold, names)).items() if name and count > 1]:
        raise InputError(
            f"{path.name}, line {header.number}: two columns are named {repeated[0]!r}. Rename one."
        )
    needed = max((number for number, name in enumerate(header.cells, 1) if name), default=0)
    for number, cells in _lines(path, separator):
        if number <= header.number or (cells == header.cells and needed > 1):
            continue
        if len(cells) < needed or any(cells[len(names) :]):
            raise InputError(
                f"{path.name}, line {number}: the header on line {header.number} has {needed} columns, "
                f"and this row has {len(cells)}. Give it a cell for each, "
                f"and quote text that holds {separator!r}."
            )
        yield f"line {number}", dict(zip(names, cells, strict=False))


def _lines(path: Path, separator: str) -> Iterator[Line]:
    """The rows that are not empty, each with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    reader = csv.reader(read_lines(path), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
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
    separators = sorted(SEPARATORS, key=lambda mark: mark != ("\t" if path.suffix.lower() == ".tsv" else ","))
    layouts = [(separator, _header(_top(path, separator), columns)) for separator in separators]
    return max(layouts, key=lambda layout: (count_known(layout[1].cells, columns), layout[1].width))


def _top(path: Path, separator: str) -> list[Line]:
    lines: list[Line] = []
    # The wrong separator may well trip over quotes. With the right one, the full reading reports it.
    with suppress(InputError):
        lines.extend(islice(_lines(path, separator), HEADER_WITHIN))
    return lines


def _header(lines: list[Line], columns: Collection[str]) -> Line:
    if not lines:
        return Line(0, [])
    usual_width = Counter(line.width for line in reversed(lines)).most_common(1)[0][0]
    first_full = next(line for line in lines if line.width >= usual_width)
    best = max(lines, key=lambda line: (count_known(line.cells, columns), len(line.cells) >= usual_width))
    known = count_known(best.cells, columns)
    if known == best.width and len(best.cells) >= usual_width:
        return best
    if known > 1 and best.number < first_full.number:
        return best
    # Familiar words among others may be chance: a title, or a record that says "question" and "success".
    is_record = count_known(first_full.cells, columns) or _shares_a_cell(best, lines)
    return best if known > 1 and not is_record else first_full


def _shares_a_cell(line: Line, lines: list[Line]) -> bool:
    """Values recur in their column. A name does so only where the whole header is repeated."""
    others = (other.cells for other in lines if other.cells != line.cells)
    return any(a and a == b for cells in others for a, b in zip(line.cells, cells, strict=False))
