"""Which traces are one chat. Where each turn is recorded by itself, a trace is the beginning of the next,
and only the last has the outcome."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from apexflow.core.trace import FAILURE_BELOW
from apexflow.store.traces import TURNS

NAMED = "id IN (SELECT unnest($ids::VARCHAR[]))"


def _beginnings(where: str) -> str:
    """`begun` has a row for each turn, with a hash of the chat up to it."""
    said = f"[hash(m.content) FOR m IN {TURNS} IF m.role IN ('user', 'assistant') AND m.content != '']"
    return f"""
        WITH chats AS (SELECT id, outcome, {said} AS words FROM traces WHERE {where}),
        turns AS (
            SELECT id, outcome, len(words) AS length, unnest(words) AS said,
                generate_subscripts(words, 1) AS n
            FROM chats),
        begun AS (
            SELECT *, sum(hash(said + n::HUGEINT)) OVER (PARTITION BY id ORDER BY n) AS so_far FROM turns)"""


def failed_later(connection: DuckDBPyConnection, ids: Sequence[str]) -> set[str]:
    """Those of these traces that have no outcome, and are the beginning of a failure."""
    query = f"""{_beginnings(f"outcome < {FAILURE_BELOW} OR {NAMED}")}
        SELECT id FROM begun
        WHERE outcome IS NULL AND n = length
            AND so_far IN (SELECT so_far FROM begun WHERE outcome < {FAILURE_BELOW})"""
    return _ids(connection, query, ids)


def failed_earlier(connection: DuckDBPyConnection, ids: Sequence[str]) -> set[tuple[str, int]]:
    """The replies within these traces that ended a failure: the trace, and its turns in words up to there."""
    query = f"""{_beginnings(f"outcome < {FAILURE_BELOW} OR {NAMED}")}
        SELECT id, n FROM begun
        WHERE {NAMED} AND n < length
            AND so_far IN (SELECT so_far FROM begun WHERE outcome < {FAILURE_BELOW} AND n = length)"""
    return set(connection.execute(query, {"ids": list(ids)}).fetchall())


def earlier_turns(connection: DuckDBPyConnection, ids: Sequence[str]) -> set[str]:
    """The other traces with no outcome that these go on from. Those that are alike, such as bare greetings,
    could be anyone's, and are left out."""
    query = f"""{_beginnings(f"(outcome IS NULL AND messages IS NOT NULL) OR {NAMED}")}
        SELECT any_value(id) FROM begun
        WHERE outcome IS NULL AND n = length AND so_far IN (SELECT so_far FROM begun WHERE {NAMED})
        GROUP BY so_far HAVING count(*) = 1"""
    return _ids(connection, query, ids) - {*ids}


def _ids(connection: DuckDBPyConnection, query: str, ids: Sequence[str]) -> set[str]:
    return {name for (name,) in connection.execute(query, {"ids": list(ids)}).fetchall()} if ids else set()
