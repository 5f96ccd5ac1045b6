"""The one way in which DuckDB is opened."""

import duckdb


def connect() -> duckdb.DuckDBPyConnection:
    """In memory, so that no reader waits for a run; in UTC; and never fetching an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection
