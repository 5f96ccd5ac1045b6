"""Runs that are logged again with more steps, or with fewer. Text is read only for those in doubt.

These work on the tables `new` and `matched` of `store.trace_merge`.
"""

import duckdb

GROWN = 4
"""The `way` in which a chat that grew is matched."""
PARTS = "CREATE TEMP TABLE parts (n BIGINT, run BIGINT)"

# A chat has grown if it has the id and the task of another, and starts with all of the other's steps.
CHAT = "hash(regexp_replace(id, '~[0-9a-f]{16}$', ''), input_hash) AS chat"
UNMATCHED = "SELECT n AS serial FROM new ANTI JOIN matched USING (n)"
REPEATED = f"""
    CREATE TEMP TABLE repeated AS
    SELECT chat FROM (
        SELECT {CHAT}, true AS is_new FROM staged WHERE serial IN ({UNMATCHED})
        UNION ALL SELECT {CHAT}, false FROM latest)
    GROUP BY chat HAVING count(*) > 1 AND bool_or(is_new)"""
ANSWER = r"'assistant: ' || regexp_replace(output, '\s+', ' ', 'g')"
TOLD = f"coalesce(coalesce(actions, {ANSWER}) || chr(10), '')"
# In sorted order, a text that starts any other starts its neighbour.
# A run that was scored with nothing said is a trial that failed at once, and no start of another.
OUTGROWN = f"""
    CREATE TEMP TABLE outgrown AS
    WITH chats AS (
        SELECT serial AS n, NULL AS serial, version, run, outcome, {CHAT}, {TOLD} AS told FROM staged
        WHERE chat IN (FROM repeated) AND staged.serial IN ({UNMATCHED})
        UNION ALL
        SELECT NULL, serial, version, run, outcome, {CHAT}, {TOLD} FROM latest WHERE chat IN (FROM repeated)),
    compared AS (
        SELECT n, serial, version, run, chat, row_number() OVER sorted AS place,
            starts_with(lag(told) OVER sorted, told) AND lag(told) OVER sorted <> told
                AND (told <> '' OR outcome IS NULL OR lag(outcome) OVER sorted IS NULL) AS is_start
        FROM chats WINDOW sorted AS (PARTITION BY chat ORDER BY told DESC, n NULLS LAST))
    SELECT n, serial, version, place,
        last_value(if(is_start, NULL, {{'n': n, 'run': run}}) IGNORE NULLS)
            OVER (PARTITION BY chat ORDER BY place) AS whole
    FROM compared QUALIFY is_start;
    INSERT INTO parts SELECT n, whole.run FROM outgrown WHERE n IS NOT NULL;
    INSERT INTO matched BY NAME
    SELECT whole.n AS n, serial, version, false AS same, {GROWN} AS way FROM outgrown
    WHERE serial IS NOT NULL AND whole.n IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY whole.n ORDER BY place) = 1"""

# Spans of one trace that come in a later file are only a part of it, if they have fewer steps or start later.
REVISING = """
    CREATE TEMP TABLE revising AS
    SELECT n, serial, held.version, held.run
    FROM matched JOIN new USING (n) JOIN latest AS held USING (serial)
    WHERE NOT same AND new.record <> held.record"""
STEPS = "coalesce(len(string_split(actions, chr(10))), 0) AS steps"
FRAGMENTS = f"""
    INSERT INTO parts SELECT n, run FROM revising
    JOIN (SELECT serial AS n, timestamp, {STEPS} FROM staged) AS later USING (n)
    JOIN (SELECT serial, version, timestamp, {STEPS} FROM stored) AS held USING (serial, version)
    WHERE later.steps < held.steps OR (later.steps = held.steps AND later.timestamp > held.timestamp)"""


def match_growth(connection: duckdb.DuckDBPyConnection) -> None:
    """Adds the chats that grew to `matched`. Makes `parts`: each lesser copy, and the fuller one's `run`."""
    connection.execute(PARTS)
    # A statement that creates a table answers with its number of rows.
    if connection.execute(REVISING).fetchall() != [(0,)]:
        connection.execute(FRAGMENTS)
    if connection.execute(REPEATED).fetchall() != [(0,)]:
        connection.execute(OUTGROWN)
