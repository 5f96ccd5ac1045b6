"""Log files into the trace table: all of their records, or none."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from apexflow.errors import InputError
from apexflow.files.rows import READERS, format_of
from apexflow.store.duck import connect
from apexflow.store.traces import TraceTable
from apexflow.traces.log import Log
from apexflow.traces.mapping import FieldMap
from apexflow.traces.trace import FAILURE_BELOW, Trace
from apexflow.values import Value

PROGRESS_EVERY = 1000
UNTELLING_SUFFIXES = ("log", "txt")


class Ingested(Value):
    read: int
    added: int
    already_held: int
    failures: int
    """Among those read."""
    fields: dict[str, str]
    """For each column, the field that fed it."""
    outcome_differs: int = 0
    """Records of runs that are held with another outcome, or with none. The one held stays."""
    passed_over: tuple[str, ...] = ()
    """Files in a given folder that are in no format that is read."""


def ingest(
    table: TraceTable,
    paths: Sequence[Path],
    mapping: Mapping[str, str],
    format: str | None = None,
    progress: Callable[[int], None] = lambda read: None,
) -> Ingested:
    """`mapping` gives the field for a column. `progress` is told of each batch of records read."""
    field_map = FieldMap(mapping)
    files, passed_over = find_logs(paths, table.folder, format)
    fingerprints: list[str | None] = []
    outcomes: list[float | None] = []

    def tallied() -> Iterator[Trace]:
        for trace in _traces(files, field_map, format):
            fingerprints.append(trace.fingerprint)
            outcomes.append(trace.outcome)
            if len(outcomes) % PROGRESS_EVERY == 0:
                progress(PROGRESS_EVERY)
            yield trace
        progress(len(outcomes) % PROGRESS_EVERY)

    added = table.add(tallied())
    return Ingested(
        read=len(outcomes),
        added=added,
        already_held=len(outcomes) - added,
        failures=sum(outcome is not None and outcome < FAILURE_BELOW for outcome in outcomes),
        fields=field_map.found(),
        outcome_differs=_count_differing(table, fingerprints, outcomes) if added < len(outcomes) else 0,
        passed_over=tuple(map(str, passed_over)),
    )


def find_logs(paths: Sequence[Path], store: Path, format: str | None) -> tuple[list[Path], list[Path]]:
    """The files to read, and those passed over. A folder is searched at every depth, except for `store`."""
    logs, passed_over = [], []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give the path of a log file, or of a folder of them.")
        if not path.is_dir():
            logs.append(path)
            continue
        files = [file for file in _visible_files(path) if file.resolve().parent != store.resolve()]
        suffixes = [*READERS, *(UNTELLING_SUFFIXES if format else ())]
        if not (found := [file for file in files if format_of(file) in suffixes]):
            raise InputError(
                f"{path} holds no log file. Give a folder with files of: {', '.join(READERS)}. "
                "For .log or .txt files, add --format."
            )
        logs += found
        passed_over += [file for file in files if format_of(file) not in suffixes]
    return logs, passed_over


def _visible_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _traces(files: list[Path], field_map: FieldMap, format: str | None) -> Iterator[Trace]:
    row = None
    for file in files:
        log = Log(file, field_map, format)
        for row in log.rows():
            yield log.trace(row)
    if row is None:
        names = ", ".join(file.name for file in files) or "the paths given"
        raise InputError(f"There is no record in {names}. Give a file with one record for each run.")
    field_map.check_all_found(row)


def _count_differing(table: TraceTable, fingerprints: list[str | None], outcomes: list[float | None]) -> int:
    logged = pa.table({"fingerprint": fingerprints, "outcome": pa.array(outcomes, pa.float64())})
    with connect() as connection:
        table.attach(connection)
        connection.register("logged", logged)
        [(count,)] = connection.execute(
            "SELECT count(*) FROM logged JOIN traces USING (fingerprint) "
            "WHERE logged.outcome IS NOT NULL AND logged.outcome IS DISTINCT FROM traces.outcome"
        ).fetchall()
    return int(count)
