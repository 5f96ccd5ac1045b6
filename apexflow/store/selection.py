"""Which traces a layer learns from. DuckDB ranks narrow columns, and only the chosen rows are read whole."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from duckdb import DuckDBPyConnection

from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.store.duck import connect
from apexflow.store.parts import GROUP_ROWS
from apexflow.store.trace_files import quoted, trace_of
from apexflow.store.traces import TraceTable

PAPER_FAILURES = 30
PAPER_SUCCESS_PERCENT = 30
MOST_PAPER_SUCCESSES = 300
"""More than any prompt can show, however large the best 30% are."""
RUNS_PER_INPUT = 2
SPARE = 2000
"""How many traces that quote a sealed task may be passed over before a selection comes back short."""

PAPER_FAILED = "regexp_matches(lesson, '(?i)error|fail|wrong|mistake')"
FAILED = f"(coalesce(outcome, inferred_outcome) < {FAILURE_BELOW}) IS TRUE"
ANSWERED = f"answer = 2 OR (answer = 1 AND outcome >= {FAILURE_BELOW})"
DRAW = "md5_number_lower(id || $seed)"
SHORTLIST = 10_000


def best_runs(traces: str) -> str:
    """Of each input, the run that a task or an example is drawn from: a correction, or else the answer
    whose successes most outnumber its failures."""
    return f"""
        FROM (
            SELECT serial, id, form, input_hash, outcome, timestamp, if({ANSWERED}, answer, 0) AS known,
                sum(outcome - {FAILURE_BELOW}) OVER (PARTITION BY input_hash, hash(output)) AS votes
            FROM {traces})
        QUALIFY row_number() OVER (
            PARTITION BY input_hash
            ORDER BY known DESC, if(known = 1, votes, 0) DESC, outcome DESC, timestamp DESC, serial DESC
        ) = 1"""


def _shortlist(where: str, merit: str, *, thorough: bool, alike: int = 1) -> str:
    """The best traces, which alone are sorted. `merit` is a whole number from 0 to a million.

    `place` counts down from the best merit in steps of `alike`, and `age` back from the last trace stored in
    steps of a row group, which keeps the chosen rows in few of those. So the first step is always whole.

    A thorough list adds the best of each form, which a flood of automated or sealed traces cannot crowd out.
    It takes several times as long, so it is drawn only if the other falls short.
    """
    rank = f"(({merit})::BIGINT << 40) + serial"
    best = f"SELECT {rank} AS rank FROM own WHERE {where} ORDER BY rank DESC LIMIT {SHORTLIST}"
    if thorough:
        best = f"""
            WITH ranks AS MATERIALIZED (SELECT form, {rank} AS rank FROM pool WHERE {where})
            (SELECT rank FROM ranks ORDER BY rank DESC LIMIT {SHORTLIST}) UNION ALL
            (SELECT max(rank) AS top FROM ranks GROUP BY form ORDER BY top DESC LIMIT {SHORTLIST})"""
    return f"""
        shortlist AS (
            SELECT *, (max({merit}) OVER () - ({merit}))::BIGINT // {alike} AS place,
                (max(serial) OVER () - serial) // {GROUP_ROWS} AS age
            FROM pool
            WHERE serial IN (SELECT rank % (1::BIGINT << 40) FROM ({best})))"""


@dataclass(frozen=True)
class TracePool:
    """The pinned traces of a domain, or of none, less those that hold a sealed task."""

    table: TraceTable
    pinned: Sequence[str]
    sealed_hashes: Collection[str] = ()
    quotes_sealed: Callable[[Trace], bool] = lambda trace: False
    domain: str | None = None

    def paper_failures(self) -> list[Trace]:
        """The 30 newest traces whose lesson holds one of the paper's four keywords."""
        query = f"SELECT serial FROM pool WHERE {PAPER_FAILED} ORDER BY timestamp DESC NULLS LAST, id"
        return self._first(PAPER_FAILURES, [query])

    def paper_successes(self) -> list[Trace]:
        """The best 30% by the paper's quality score, rounded down. That score ignores the outcome."""
        with self._connected() as connection:
            (size,) = self._column(connection, "SELECT count(*) FROM pool")
        count = min(size * PAPER_SUCCESS_PERCENT // 100, MOST_PAPER_SUCCESSES)
        query = "SELECT serial FROM pool ORDER BY quality DESC, timestamp DESC NULLS LAST, id"
        return self._first(count, [query])

    def failures(self, limit: int, seed: int) -> list[Trace]:
        """A sample of failures, by weeks back from the latest. With no outcome, the inferred one counts."""
        day = "greatest(coalesce(epoch_ms(timestamp), 0), 0) // 86400000"
        return self._varied(limit, seed, where=FAILED, merit=day, alike=7)

    def successes(self, limit: int, seed: int) -> list[Trace]:
        """A sample of the best runs not known to have failed. A recorded outcome counts before quality."""
        return self._varied(
            limit, seed, where=f"NOT ({FAILED})", merit="round(100 * coalesce(outcome, 0)) + quality"
        )

    def good_runs(self, failed: Sequence[Trace]) -> list[Trace]:
        """A recorded success at the task of each failure that has one."""
        serials: set[int] = set()
        with self._connected() as connection:
            for column in ("input_hash", "task_id"):
                query = f"""
                    SELECT serial FROM pool
                    WHERE outcome >= {FAILURE_BELOW}
                        AND serial IN (SELECT serial FROM latest WHERE {column} IN (SELECT unnest($keys)))
                    QUALIFY row_number() OVER (
                        PARTITION BY {column} ORDER BY outcome DESC, timestamp DESC, id) <= 4"""
                if keys := [key for trace in failed if (key := getattr(trace, column))]:
                    serials.update(self._column(connection, query, keys=keys))
            runs = sorted(self._unsealed(connection, [*serials]), key=lambda run: run.id)
        return list(dict.fromkeys(run for trace in failed if (run := good_run_of(trace, runs))))

    def answered(self, limit: int, seed: int) -> list[Trace]:
        """A sample of distinct inputs with a known answer, each by its best run."""
        runs = "own WHERE serial IN (SELECT serial FROM own SEMI JOIN ages USING (input_hash))"
        queries = (
            f"""
            WITH {_shortlist(ANSWERED, "answer", thorough=thorough)},
            ages AS (SELECT input_hash, min(age) AS age FROM shortlist GROUP BY input_hash)
            SELECT serial FROM ({best_runs(runs)}) JOIN ages USING (input_hash)
            ORDER BY age, md5_number_lower(input_hash || $seed)"""
            for thorough in (False, True)
        )
        return self._first(limit, queries, seed=str(seed))

    def answers_to(self, input_hashes: Sequence[str]) -> list[Trace]:
        """For each of these inputs, the best logged run with a known answer."""
        logged = "pool WHERE input_hash IN (SELECT unnest($keys)) AND source IS DISTINCT FROM 'self'"
        query = f"SELECT serial FROM ({best_runs(logged)}) WHERE known > 0"
        return self._first(len(input_hashes), [query], keys=input_hashes) if input_hashes else []

    def _varied(self, limit: int, seed: int, *, where: str, merit: str, alike: int = 1) -> list[Trace]:
        """Tasks that differ only in their numbers, as automated ones do, take turns with all the others."""
        turn = "row_number() OVER (PARTITION BY form ORDER BY place, age, draw)"
        queries = (
            f"""
            WITH {_shortlist(where, merit, thorough=thorough, alike=alike)},
            narrow AS (
                SELECT serial, form, place, age, {DRAW} AS draw FROM shortlist
                QUALIFY row_number() OVER (
                    PARTITION BY input_hash ORDER BY place, draw) <= {RUNS_PER_INPUT})
            SELECT serial FROM narrow QUALIFY {thorough} OR {turn} = 1
            ORDER BY {turn}, place, age, draw"""
            for thorough in (False, True)
        )
        return self._first(limit, queries, seed=str(seed))

    def _first(self, count: int, rankings: Iterable[str], **parameters: object) -> list[Trace]:
        """By the first ranking that has enough, or else by the last."""
        with self._connected() as connection:
            for ranking in rankings:
                serials = self._column(connection, f"{ranking} LIMIT {count + SPARE}", **parameters)
                chosen: list[Trace] = []
                batch = count
                while serials and len(chosen) < count:
                    chosen += self._unsealed(connection, serials[:batch])
                    serials, batch = serials[batch:], 2 * batch
                if len(chosen) >= count:
                    break
        return chosen[:count]

    def _unsealed(self, connection: DuckDBPyConnection, serials: Sequence[int]) -> list[Trace]:
        if not serials:
            return []
        columns = quoted(Trace.model_fields)
        wanted = ", ".join(map(str, serials))
        query = f"SELECT serial, {columns} FROM latest WHERE serial IN ({wanted})"
        rows = connection.sql(query).to_arrow_table().to_pylist()
        found = {row["serial"]: trace_of(row) for row in rows}
        return [found[serial] for serial in serials if not self.quotes_sealed(found[serial])]

    def _column(self, connection: DuckDBPyConnection, query: str, **parameters: object) -> list[int]:
        pool = """
            WITH own AS NOT MATERIALIZED (
                FROM latest WHERE $domain::VARCHAR IS NULL OR domain IS NULL OR domain = $domain),
            pool AS NOT MATERIALIZED (FROM own ANTI JOIN sealed USING (input_hash))"""
        rows = connection.execute(f"{pool} FROM ({query})", {"domain": self.domain, **parameters})
        return [value for (value,) in rows.fetchall()]

    @contextmanager
    def _connected(self) -> Iterator[DuckDBPyConnection]:
        with connect() as connection:
            connection.execute("SET parquet_metadata_cache = true")
            self.table.attach(connection, self.pinned)
            sealed = pa.table({"input_hash": pa.array([*self.sealed_hashes], pa.string())})
            connection.register("sealed", sealed)
            yield connection


def good_run_of(failed: Trace, good_runs: Sequence[Trace]) -> Trace | None:
    """The best run of the same task id in the same domain or, failing that, of the same input."""
    same_id = [
        run
        for run in good_runs
        if failed.task_id and (run.task_id, run.domain) == (failed.task_id, failed.domain)
    ]
    same_input = [
        run for run in good_runs if run.input_hash == failed.input_hash and not _other_chat(run, failed)
    ]
    return max(same_id or same_input, key=lambda run: run.outcome or 0, default=None)


def _other_chat(run: Trace, failed: Trace) -> bool:
    """Chats about different tasks often open with the same words."""
    return run.task_id != failed.task_id and run.has_follow_up
