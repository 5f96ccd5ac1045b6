"""Records in rows of cells, as people lay them out: under a title, with gaps, and above a total."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest
from typing import NamedTuple

from apexflow.core.errors import InputError
from apexflow.files.names import count_known, fold
from apexflow.files.reading import Bad, Records

HEADER_WITHIN = 30
TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt\w*|average|mean|avg)( \(?\d+ \w+\)?)?:?")
FIGURE = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' ]*[%$€£]?\)?|=\w+\(.*\)")


class GridLine(NamedTuple):
    number: int
    cells: list[str]
    fault: str = ""
    """Why it cannot be used. Its cells are then only a guess."""

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def records_under(
    header: GridLine, lines: Iterable[GridLine], file: str, unit: str, advice: str = ""
) -> Records:
    """`unit` is what a row is called in a message."""
    names = [name or f"column {number}" for number, name in enumerate(header.cells, 1)]
    if repeated := [name for name, count in Counter(map(fold, names)).items() if name and count > 1]:
        raise InputError(
            f"{file}, {unit} {header.number}: two columns are named {repeated[0]!r}. Rename one."
        )
    needed = max((number for number, name in enumerate(header.cells, 1) if name), default=0)

    def record(line: GridLine) -> tuple[str, object]:
        if line.fault:
            return f"{unit} {line.number}", Bad(line.fault, line.cells, columns=names[:needed])
        if len(line.cells) < needed or any(line.cells[len(names) :]):
            cause = f"the header on {unit} {header.number} has {needed} columns, and this row has"
            reason = f"{cause} {len(line.cells)}. Give it a cell for each{advice}."
            return f"{unit} {line.number}", Bad(reason, line.cells, columns=names[:needed])
        return f"{unit} {line.number}", dict(zip(names, line.cells, strict=False))

    # What looks like a total is one only if no record follows it.
    totals: list[GridLine] = []
    for line in lines:
        if line.number <= header.number or (needed > 1 and _repeats(line, header)):
            continue
        if needed > 1 and _is_total(line):
            totals.append(line)
            continue
        yield from map(record, [*totals, line])
        totals = []
    yield from (
        (f"{unit} {line.number}", Bad("this is a row of totals.", line.cells, True)) for line in totals
    )


def _repeats(line: GridLine, header: GridLine) -> bool:
    """Where files were joined, each brought its own header, and perhaps a byte order mark."""
    cells = zip_longest(line.cells, header.cells, fillvalue="")
    return all(cell.lstrip("\ufeff").strip('"').casefold() == name.casefold() for cell, name in cells)


def _is_total(line: GridLine) -> bool:
    filled = filter(None, line.cells)
    return bool(TOTAL.fullmatch(next(filled, ""))) and all(map(FIGURE.fullmatch, filled))


def find_header(lines: list[GridLine], columns: Collection[str]) -> GridLine:
    if not lines:
        return GridLine(0, [])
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


def _shares_a_cell(line: GridLine, lines: list[GridLine]) -> bool:
    """Values recur in their column. A name does so only where the whole header is repeated."""
    others = (other.cells for other in lines if not _repeats(other, line))
    return any(a and a == b for cells in others for a, b in zip(line.cells, cells, strict=False))


def choose_table(
    headers: Mapping[str, list[str]], columns: Collection[str], name: str | None, file: str
) -> str:
    """The sheet or table of that name, or else the one with the most names hoped for."""
    if name:
        if chosen := [each for each in headers if fold(each) == fold(name)]:
            return chosen[0]
        raise InputError(f"{file} has no table {name!r}. Choose from: {', '.join(headers)}.")
    known = {each: count_known(header, columns) for each, header in headers.items() if header}
    likely = [each for each, count in known.items() if count == max(known.values())]
    if len(likely) > 1:
        raise InputError(
            f"{file} holds several tables that could be meant ({', '.join(likely)}). "
            "Save each in a file of its own or, for `ingest`, choose one with --table NAME."
        )
    if not likely:
        raise InputError(f"{file} holds no table with anything in it. Check the file.")
    return likely[0]
