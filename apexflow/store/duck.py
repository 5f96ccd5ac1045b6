"""The one way in which DuckDB is opened."""

import glob
import weakref
from contextlib import ExitStack
from pathlib import Path

import duckdb

from apexflow.store.files import reading


def connect() -> duckdb.DuckDBPyConnection:
    """In memory, so that no reader waits for a run; in UTC; and never fetching an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def keep_files(connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """For as long as the connection lives, since each of its queries opens the files again."""
    (stack := ExitStack()).enter_context(reading(folder))
    weakref.finalize(connection, stack.close)


def literal(path: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return glob.escape(str(path))
