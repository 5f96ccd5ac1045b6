"""A workspace's traces: a parquet file for each addition, until those are merged."""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from apexflow.core.trace import FAILURE_BELOW, LateScore, Logged, Trace, key_of
from apexflow.core.values import Value
from apexflow.store import trace_files as files
from apexflow.store.duck import connect, literal
from apexflow.store.parts import Part, Parts, write_groups
from apexflow.store.trace_merge import Merged, MergePlan, merged_groups, plan_merge

MERGE_MEMORY = "400MB"
"""Past this, DuckDB works on disk."""
VIEWS = f"""
    CREATE VIEW latest AS FROM stored ANTI JOIN (
        SELECT serial, version - 1 AS version FROM stored WHERE version > 0) USING (serial, version);
    CREATE VIEW traces AS SELECT {files.quoted(files.PUBLIC)} FROM latest"""
TURNS = """from_json(messages, '[{"role": "VARCHAR", "content": "VARCHAR"}]')"""
"""A trace's chat as a list, in SQL."""
FORGOTTEN = pa.schema({"key": pa.int64()}, metadata=files.SCHEMA.metadata)
SCORES_READ = pa.schema({"place": pa.int64(), "value": pa.int64()}, metadata=files.SCHEMA.metadata)


class Counts(Value):
    traces: int
    failures: int
    """Recorded ones."""


@contextmanager
def staging(logged: Iterable[Logged]) -> Iterator[Path]:
    """The traces in a temporary file, outside the workspace."""
    with TemporaryDirectory(prefix="apexflow-") as folder:
        rows = (files.row_of(each, number) for number, each in enumerate(logged))
        staged = Path(folder) / "staged.parquet"
        write_groups(staged, files.in_groups(rows), files.SCHEMA, scratch=True)
        yield staged


class TraceTable:
    def __init__(self, folder: Path) -> None:
        self.folder, self.parts = folder, Parts(folder, files.SCHEMA, "addition")

    def add(self, traces: Iterable[Trace]) -> int:
        """Returns how many ids were new. A trace whose id is held gives only its score, if it has one."""
        scores: dict[str, LateScore] = {}

        def logged(trace: Trace) -> Logged:
            if trace.outcome is not None:
                scores[trace.id] = LateScore(trace.outcome, trace.lesson, trace.expected)
            return Logged(trace, key := key_of(trace.id), key, firm=True, reading=None)

        stream = iter(traces)
        if (first := next(stream, None)) is None:
            return 0
        with staging(map(logged, chain([first], stream))) as staged:
            added = self.merge(staged).added
            if added < pq.read_metadata(staged).num_rows:
                self.rescore(scores)
        return added

    def merge(self, staged: Path) -> Merged:
        """A run that is held gets a new version if it has changed. A new one may be renamed "id~key"."""
        with self._writing():
            changes, scores, merged = self._plan(staged)
            if changes:
                self.parts.write(self._next_name(), merged_groups(staged, changes))
        if scores and (filled := self.rescore(self._for_unscored(scores))):
            return merged.model_copy(update={"updated": merged.updated + filled})
        return merged

    def preview(self, staged: Path) -> Merged:
        return self._plan(staged).merged

    def rescore(self, scores: Mapping[str, LateScore], read: Mapping[int, int] | None = None) -> int:
        """Returns how many traces changed. `read` is added to `scores_read`."""
        with self._writing():
            rows = filter(None, (_rescored(row, scores[row["id"]]) for row in self._rows([*scores], None)))
            changed = 0
            if first := next(rows, None):
                changed = self.parts.write(self._next_name(), files.in_groups(chain([first], rows)))
            if read:
                known = {**self.scores_read(), **read}
                table = pa.table([[*known], [*known.values()]], schema=SCORES_READ)
                self.parts.write("scores-read.parquet", [table], SCORES_READ)
        return changed

    def scores_read(self) -> dict[int, int]:
        """For the key of each place at which a log gave a late score, the key of that score."""
        columns = self.parts.table("scores-read.parquet", SCORES_READ).to_pydict()
        return dict(zip(*columns.values(), strict=True))

    def remove(self, ids: Sequence[str], also_barred: Collection[int] = ()) -> None:
        """Every version goes, and never comes back."""
        with self.parts.writing(), self._connected(ids, None) as connection:
            query = "SELECT serial, record, run FROM stored WHERE serial IN (FROM serials)"
            gone = connection.sql(query).to_arrow_table()
            keys = {*gone["record"].to_pylist(), *gone["run"].to_pylist(), *map(key_of, ids), *also_barred}
            barred = pa.table({"key": sorted(keys | self.forgotten())}, FORGOTTEN)
            self.parts.write("forgotten.parquet", [barred], FORGOTTEN)
            is_gone = pc.field("serial").isin(gone["serial"].combine_chunks())
            self.parts.rewrite(lambda group: group.filter(~is_gone), ["serial"])

    def forgotten(self) -> set[int]:
        """Keys of records, runs and ids."""
        return set(self.parts.table("forgotten.parquet", FORGOTTEN)["key"].to_pylist())

    def pin(self) -> tuple[str, ...]:
        """Names the last addition, and so gives the same traces whatever is added or merged later."""
        return tuple(f"{part.stem}.parquet" for part in self.parts.held()[-1:])

    def attach(self, connection: duckdb.DuckDBPyConnection, pinned: Sequence[str] | None = None) -> None:
        """Creates the view `traces` and, with private columns too, `latest` and `stored` (all versions)."""
        self.parts.rows(connection, None if pinned is None else _last_number(pinned)).create_view("stored")
        connection.execute(VIEWS)

    @contextmanager
    def opened(self, pinned: Sequence[str] | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        with connect() as connection:
            self.attach(connection, pinned)
            yield connection

    def fetch(self, ids: Sequence[str], pinned: Sequence[str] | None = None) -> list[Trace]:
        """The traces with these ids, in the order given. An id that is not held is left out."""
        found = {row["id"]: files.trace_of(row) for row in self._rows(ids, pinned)} if ids else {}
        return [found[trace_id] for trace_id in ids if trace_id in found]

    def held(self, ids: Sequence[str], staged: Path) -> set[str]:
        """Those of the ids that the table or the staged traces have."""
        if not ids:
            return set()
        with self._connected(ids, None) as connection:
            _attach_staged(connection, staged)
            query = "FROM wanted SEMI JOIN (SELECT id FROM latest UNION ALL SELECT id FROM staged) USING (id)"
            return {name for (name,) in connection.execute(query).fetchall()}

    def sample(self, size: int) -> list[Trace]:
        """Of those that are not the loop's own."""
        with self.opened() as connection:
            query = "SELECT id FROM traces WHERE source IS DISTINCT FROM 'self' ORDER BY hash(id) LIMIT ?"
            return self.fetch([name for (name,) in connection.execute(query, [size]).fetchall()])

    def count_logged(self) -> tuple[int, int]:
        """For cache keys: it changes when a trace that is not the loop's own is added, scored or changed."""
        with self.opened() as connection:
            query = """SELECT count(*), count(outcome) + coalesce(sum(version), 0)
                FROM latest WHERE source IS DISTINCT FROM 'self'"""
            [(traces, changes)] = connection.execute(query).fetchall()
        return traces, changes

    def count(self, pinned: Sequence[str] | None = None, *, logged: bool = False) -> Counts:
        """With `logged`, without the loop's own."""
        with self.opened(pinned) as connection:
            query = "SELECT count(*), count(*) FILTER (outcome < ?) FROM traces"
            if logged:
                query += " WHERE source IS DISTINCT FROM 'self'"
            [(traces, failures)] = connection.execute(query, [FAILURE_BELOW]).fetchall()
        return Counts(traces=traces, failures=failures)

    @contextmanager
    def _connected(
        self, ids: Sequence[str], pinned: Sequence[str] | None
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        with self.opened(pinned) as connection:
            connection.register("wanted", pa.table({"id": pa.array(ids, pa.string())}))
            connection.execute(
                "CREATE TABLE serials AS SELECT serial FROM latest SEMI JOIN wanted USING (id)"
            )
            yield connection

    def _rows(self, ids: Sequence[str], pinned: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        with self._connected(ids, pinned) as connection:
            for batch in connection.sql("FROM latest SEMI JOIN serials USING (serial)").to_arrow_reader(512):
                yield from batch.to_pylist()

    def _for_unscored(self, scores: Mapping[int, LateScore]) -> dict[str, LateScore]:
        """From scores by `run`, those of the traces that have no outcome, by id."""
        with self.opened() as connection:
            connection.register("scored", pa.table({"run": [*scores]}))
            query = "SELECT id, run FROM latest SEMI JOIN scored USING (run) WHERE outcome IS NULL"
            return {name: scores[run] for name, run in connection.execute(query).fetchall()}

    def _plan(self, staged: Path) -> MergePlan:
        with connect() as connection:
            connection.execute(f"SET memory_limit = '{MERGE_MEMORY}'; SET threads = 2")
            connection.execute("SET temp_directory = ?", [str(staged.parent)])
            self.attach(connection)
            _attach_staged(connection, staged)
            connection.register("forgotten", pa.table({"key": [*self.forgotten()]}, FORGOTTEN))
            return plan_merge(connection)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.parts.writing():
            yield
        self.parts.merge()

    def _next_name(self) -> str:
        # The random part keeps a name from being used twice, since pins serve as cache keys.
        return f"{_last_number(self.pin()) + 1:08}-{uuid.uuid4().hex[:12]}.parquet"


def _last_number(pinned: Sequence[str]) -> int:
    """A pin that an earlier version made names every addition."""
    return max((Part.at(Path(name)).last for name in pinned), default=0)


def _attach_staged(connection: duckdb.DuckDBPyConnection, staged: Path) -> None:
    connection.read_parquet(literal(staged), hive_partitioning=False).create_view("staged")


def _rescored(row: dict[str, Any], score: LateScore) -> dict[str, Any] | None:
    news = {name: value for name, value in score._asdict().items() if value not in (None, row[name])}
    if not news:
        return None
    logged = Logged(files.trace_of(row | news), row["record"], row["run"], row["firm"], row["reading"])
    return files.row_of(logged, row["serial"], row["version"] + 1, late=True)
