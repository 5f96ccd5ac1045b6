"""Records in a sheet of an Excel workbook. Each cell is text, as it would be in CSV."""

import math
import re
import warnings
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.files.grid import HEADER_WITHIN, GridLine, choose_table, find_header, records_under
from apexflow.files.names import fold
from apexflow.files.packed import check_expansion
from apexflow.files.reading import Records, Wanted

LAST_ROW = 1_048_576
FIXED = re.compile(r"0(?:\.(?P<places>0+))?(?P<percent>%?)")


def read_excel(path: Path, wanted: Wanted) -> Records:
    from openpyxl import load_workbook  # Slow to load, and most files are text.

    with path.open("rb") as file:
        with _explained(path), warnings.catch_warnings(action="ignore"):
            check_expansion(path, sum(part.file_size for part in ZipFile(file).infolist()))
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            tops = {sheet.title: [*islice(_lines(sheet, path), HEADER_WITHIN)] for sheet in book.worksheets}
            headers = {name: find_header(top, wanted.columns) for name, top in tops.items() if top}
            cells = {name: header.cells for name, header in headers.items()}
            name = choose_table(cells, wanted.columns, wanted.table, path.name)
            if len(headers) > 1 and not wanted.table:
                say(f"{path.name}: reading the sheet {name!r}, of {', '.join(headers)}.")
            width = len(cells[name])
            answers = {at for at, cell in enumerate(cells[name]) if fold(cell) in map(fold, wanted.answers)}
            rows = _lines(book[name], path, answers)
            lines = (GridLine(n, row + [""] * (width - len(row))) for n, row, _ in rows)
            yield from records_under(headers[name], lines, path.name, "row")


def _lines(sheet: Any, path: Path, answers: Container[int] = ()) -> Iterator[GridLine]:
    with _explained(path):
        sheet.reset_dimensions()  # Some programs state a wrong size.
        for number, row in enumerate(islice(sheet.iter_rows(), LAST_ROW), 1):
            cells = [_shown(cell) if at in answers else _text(cell) for at, cell in enumerate(row)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield GridLine(number, cells)


def _text(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7, shown as 007.
        return str(value).zfill(len(cell.number_format))
    return str(value).strip()


def _shown(cell: Any) -> str:
    """A format that hides a part of the value is not followed. A date is always written year first."""
    value, form = cell.value, (cell.number_format or "").lower()
    if isinstance(value, datetime) and value.time() == time() and "h" not in form:
        return value.date().isoformat()
    if isinstance(value, time) and not value.second and ":ss" not in form:
        return value.isoformat("minutes")
    if type(value) in (int, float) and (fixed := FIXED.fullmatch(form)):
        number, places = value * (100 if fixed["percent"] else 1), len(fixed["places"] or "")
        is_whole = math.isclose(number, round(number, places), rel_tol=1e-14)
        return (f"{number:.{places}f}" if is_whole else f"{number:.15g}") + fixed["percent"]
    return _text(cell)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(
            f"{path.name} cannot be read as an Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
