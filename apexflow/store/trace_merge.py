"""Which staged traces are new, which are new versions, and which are held. Only narrow columns are joined."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apexflow.core.trace import FAILURE_BELOW, LateScore
from apexflow.core.values import Value
from apexflow.store.parts import read_groups
from apexflow.store.trace_files import SCHEMA
from apexflow.store.trace_growth import GROWN, match_growth

# Of several copies of a run, the last one that has a score counts.
DISTINCT = """
    CREATE TEMP TABLE new AS
    FROM (SELECT serial AS n, id, record, run, reading, firm, chat_key, outcome, hash(lesson) AS said
        FROM staged)
    WHERE record NOT IN (FROM forgotten) AND run NOT IN (FROM forgotten)
    QUALIFY row_number() OVER (
        PARTITION BY if(firm, run, record) ORDER BY outcome IS NULL, n DESC) = 1"""

# A record is looked for in every version, so that reading an old file again undoes no later score.
# Equal runs are numbered, so one that is put above another takes over its `run`, and must not take its trace.
# A run that is known by its content alone may fill in what its trace lacks, but change nothing.
MATCHED = """
    CREATE TEMP TABLE matched AS
    WITH by_record AS (
        SELECT n, serial, version, new.reading IS NOT DISTINCT FROM stored.reading AS same, 0 AS way,
            new.run <> stored.run AS moved
        FROM new JOIN stored USING (record)),
    by_run AS (
        SELECT n, serial, version, true AS same, 1 AS way, false AS scores
        FROM new JOIN stored USING (run, reading) WHERE NOT new.firm
        UNION ALL
        SELECT n, serial, version, new.reading IS NOT DISTINCT FROM held.reading, 2,
            held.outcome IS NULL AND new.outcome IS NOT NULL
        FROM new JOIN (
            SELECT serial, version, run, reading, outcome, if(lesson IS NULL, NULL, hash(lesson)) AS said
            FROM latest) AS held USING (run)
        WHERE new.firm OR (
            (held.outcome IS NULL OR held.outcome = new.outcome)
            AND (held.said IS NULL OR held.said = new.said)))
    FROM (
        SELECT * EXCLUDE (moved) FROM by_record
        UNION ALL
        SELECT * EXCLUDE (scores) FROM by_run
        WHERE scores OR serial NOT IN (SELECT serial FROM by_record WHERE moved)
        UNION ALL
        SELECT n, serial, version, true, 3 FROM new JOIN latest USING (id) WHERE new.reading IS NULL)
    QUALIFY row_number() OVER (PARTITION BY n ORDER BY way, version DESC, serial) = 1"""

# No key covers the messages, which earlier versions did not store. A trace that was scored later is left
# alone, since its record's own lesson would replace the later one.
RETOLD = """
    UPDATE matched SET same = false
    WHERE serial NOT IN (SELECT serial FROM matched WHERE NOT same) AND (n, serial) IN (
        SELECT n, serial FROM new JOIN latest AS held USING (record, run, reading)
        WHERE new.chat_key IS DISTINCT FROM held.chat_key AND NOT late)"""

PART_SCORES = """
    SELECT parts.run, outcome, lesson, expected FROM parts JOIN staged ON n = serial
    WHERE outcome IS NOT NULL OR expected IS NOT NULL ORDER BY n"""

# A late score stands until the run's own record gives another outcome than it did before.
# A chat that has grown, and no longer has its own score, keeps a failure and loses a success.
CHANGES = f"""
    WITH overruled AS (
        SELECT serial, logged.outcome AS was FROM (FROM latest WHERE late) AS held
        JOIN (FROM stored WHERE NOT late) AS logged USING (serial)
        QUALIFY logged.version = max(logged.version) OVER (PARTITION BY serial)
            AND logged.outcome <> held.outcome),
    revised AS (
        SELECT n, serial, held.version + 1 AS version, new.record,
            way = {GROWN} AND held.outcome >= {FAILURE_BELOW} AS reopened,
            if(new.outcome IS NULL, held.late OR (held.record <> new.record AND reopened IS NOT TRUE),
                was IS NOT NULL AND (held.record = new.record OR was = new.outcome)) AS inherits,
            if(inherits, held.outcome, NULL) AS kept,
            new.id IN (printf('%016x', new.record), held.id) OR starts_with(held.id, new.id || '~') AS named,
            if(named, held.id, new.id) AS name
        FROM matched JOIN new USING (n) JOIN latest AS held USING (serial) LEFT JOIN overruled USING (serial)
        WHERE NOT same AND n NOT IN (SELECT n FROM parts)
        QUALIFY row_number() OVER (PARTITION BY serial ORDER BY way = {GROWN} DESC, n DESC) = 1),
    added AS (
        SELECT n, n + (SELECT coalesce(max(serial) + 1, 0) FROM stored) AS serial, 0 AS version, record,
            false AS inherits, false AS named, id AS name
        FROM new ANTI JOIN matched USING (n) ANTI JOIN parts USING (n)),
    changed AS (FROM revised UNION ALL BY NAME FROM added),
    shared AS (SELECT name, min(n) AS first FROM changed GROUP BY name HAVING count(*) > 1),
    scored AS (SELECT serial, lesson, expected FROM latest WHERE late)
    SELECT n, serial, version, kept AS outcome, lesson, expected, inherits AND kept IS NOT NULL AS late,
        name, if(NOT named AND (n > first OR name IN (SELECT id FROM latest)),
            printf('%s~%016x', name, record), name) AS id
    FROM changed LEFT JOIN shared USING (name) LEFT JOIN scored USING (serial) ORDER BY n"""


class Merged(Value):
    added: int = 0
    updated: int = 0
    forgotten: int = 0
    """Those that were left out because they had been forgotten."""
    parts: int = 0
    """Those that were left out because a fuller trace of the same run is held."""
    renamed: int = 0
    """Those whose id another run has."""


class MergePlan(NamedTuple):
    changes: pa.Table
    """A row for each trace to be written."""
    scores: dict[int, LateScore]
    """Those of the parts that are left out, by the `run` of the fuller trace."""
    merged: Merged


def plan_merge(connection: duckdb.DuckDBPyConnection) -> MergePlan:
    """Reads the views `staged`, `stored`, `latest` and `forgotten`."""
    match_growth(connection.execute(DISTINCT).execute(MATCHED))
    connection.execute(RETOLD)
    changes = connection.sql(CHANGES).to_arrow_table()
    parts = _count(connection, "parts")
    scores = (
        {run: LateScore(*score) for run, *score in connection.execute(PART_SCORES).fetchall()}
        if parts
        else {}
    )
    forgotten = _count(connection, "staged WHERE record IN (FROM forgotten) OR run IN (FROM forgotten)")
    updated = int(np.count_nonzero(changes["version"].to_numpy()))
    renamed = int(np.count_nonzero(pc.not_equal(changes["id"], changes["name"])))
    merged = Merged(
        added=len(changes) - updated, updated=updated, forgotten=forgotten, parts=parts, renamed=renamed
    )
    return MergePlan(changes, scores, merged)


def _count(connection: duckdb.DuckDBPyConnection, rows: str) -> int:
    [(count,)] = connection.execute(f"SELECT count(*) FROM {rows}").fetchall()
    return int(count)


def merged_groups(staged: Path, changes: pa.Table) -> Iterator[pa.Table]:
    places, start = changes["n"].to_numpy(), 0
    for group in read_groups(staged):
        first, beyond = np.searchsorted(places, [start, start + len(group)])
        yield _changed(group.take(places[first:beyond] - start), changes.slice(first, beyond - first))
        start += len(group)


def _changed(rows: pa.Table, changes: pa.Table) -> pa.Table:
    columns = {name: rows[name] for name in SCHEMA.names}
    columns |= {name: changes[name] for name in ("id", "serial", "version", "late")}
    columns |= {name: pc.coalesce(rows[name], changes[name]) for name in ("lesson", "expected")}
    columns["outcome"] = pc.coalesce(changes["outcome"], rows["outcome"])
    for name in ("inferred_outcome", "inferred_from"):
        columns[name] = pc.if_else(pc.is_null(columns["outcome"]), rows[name], None)
    columns["answer"] = pc.if_else(pc.is_null(changes["expected"]), rows["answer"], 2)
    return pa.table(columns)
