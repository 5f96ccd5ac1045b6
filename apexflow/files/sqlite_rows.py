"""Records in a table of a SQLite database, which is opened read-only."""

import sqlite3
from contextlib import closing
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.files.grid import choose_table
from apexflow.files.reading import Records, Wanted
from apexflow.files.text import MAX_RECORD

# A view runs whatever query it holds, so one is read only if it is named.
TABLES = """
    SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite^_%' ESCAPE '^'
    AND ((type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%') OR name = ?)"""


def read_sqlite(path: Path, wanted: Wanted) -> Records:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD)
            tables = [name for (name,) in database.execute(TABLES, [wanted.table])]
            headers = {name: [column[0] for column in _select(database, name).description] for name in tables}
            name = choose_table(headers, wanted.columns, wanted.table, path.name)
            if len(tables) > 1 and not wanted.table:
                say(f"{path.name}: reading the table {name!r}, of {', '.join(tables)}.")
            for number, row in enumerate(_select(database, name), 1):
                yield (f"row {number}", dict(zip(headers[name], map(_json_value, row), strict=True)))
    except sqlite3.DataError as error:
        raise InputError(f"{path.name}: a cell may have at most {MAX_RECORD:,} bytes. Shorten it.") from error
    except sqlite3.Error as error:
        raise InputError(f"{path.name} cannot be read as SQLite ({error}). Copy it again.") from error


def _select(database: sqlite3.Connection, table: str) -> sqlite3.Cursor:
    return database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))


def _json_value(value: object) -> object:
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:  # No text, such as a binary id.
        return value.hex()
