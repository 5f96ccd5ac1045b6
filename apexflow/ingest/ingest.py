"""Log files into the trace table. Nothing is stored until all of them have been read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.trace import LateScore, Logged, Trace, key_of
from apexflow.core.values import Value
from apexflow.ingest.finding import find_logs
from apexflow.ingest.mapping import FieldMap
from apexflow.ingest.reading import FileRead, Reading
from apexflow.ingest.scores_read import ScoresRead
from apexflow.ingest.tally import ReadCounts, problem
from apexflow.store.aside import AsideFile
from apexflow.store.traces import TraceTable, staging

PROGRESS_EVERY = 1000


class Ingested(Value):
    read: int = 0
    added: int = 0
    updated: int = 0
    """Traces that got a score, grew, or were mapped in another way."""
    already_held: int = 0
    parts: int = 0
    """Runs that did not replace a fuller trace of the same run."""
    renamed: int = 0
    """Runs that have the id of a different one."""
    forgotten: int = 0
    """Runs that were left out because `forget` had removed them."""
    failures: int = 0
    """Recorded ones, among those read."""
    unscored: int = 0
    set_aside: int = 0
    problems: tuple[str, ...] = ()
    """Why the first few rows were set aside."""
    not_runs: int = 0
    """Traces and sessions in which no agent was asked anything."""
    unknown_parts: dict[str, int] = {}  # noqa: RUF012
    """How many parts of messages had each type that is not known. They are kept as notes."""
    formats: tuple[str, ...] = ()
    fields: dict[str, str] = {}  # noqa: RUF012
    """For each column, the field that fed it."""
    scores: tuple[str, ...] = ()
    """The names of the scores found, any of which could be the outcome."""
    passed_over: tuple[str, ...] = ()
    """Files that are in no format that is read, or hold no run."""
    refused: tuple[str, ...] = ()
    """For each of those that was found in a folder and could not be read, why."""
    early_scores: tuple[str, ...] = ()
    """The files with scores of runs that are not held yet."""
    from_inbox: int = 0
    preview: tuple[Trace, ...] | None = None
    """The first traces, if they were only looked at."""


def ingest(
    table: TraceTable,
    paths: Sequence[Path],
    mapping: Mapping[str, str],
    format: str | None = None,
    progress: Callable[[int], None] = lambda read: None,
    *,
    scoring: TraceSettings | None = None,
    sheet: str | None = None,
    preview: bool = False,
) -> Ingested:
    """`mapping` gives the field for a column. `progress` is told of each batch of runs read."""
    scoring = scoring or TraceSettings()
    files, passed_over, unnamed = find_logs(paths, table.folder.parent, format)
    with closing(ReadCounts()) as tally:
        reading = Reading(
            FieldMap(mapping, scoring.outcome), scoring, format and format.lower(), sheet, tally
        )
        barred = table.forgotten()
        with staging(_counted(reading.traces(files, unnamed), barred, tally, progress)) as staged:
            known = table.held([*tally.scores], staged) | {
                each for each in tally.scores if key_of(each) in barred
            }
            passed_over += _check(reading, known, unnamed)
            for name in [name for name in tally.scores if name not in known]:
                for _, row in tally.scores.pop(name):
                    tally.put_aside(row)
            merged = table.preview(staged) if preview else table.merge(staged)
        rescored = _rescore(table, tally, preview) if tally.scores else 0
        if tally.set_aside and not preview:
            AsideFile(table.folder.parent).add(tally.rows_aside(), table.forgotten())
    forgotten = merged.forgotten + tally.barred
    return Ingested(
        read=tally.read,
        added=merged.added,
        updated=merged.updated + rescored,
        already_held=tally.read - merged.added - merged.updated - forgotten,
        parts=merged.parts,
        renamed=merged.renamed,
        forgotten=forgotten,
        failures=tally.failures,
        unscored=tally.unscored,
        set_aside=tally.set_aside,
        problems=tuple(tally.problems),
        not_runs=tally.not_runs,
        unknown_parts=dict(tally.unknown_parts.most_common()),
        formats=tuple(dict.fromkeys(file.format for file in reading.files if not file.refusal)),
        fields=reading.field_map.found(),
        scores=tuple(reading.field_map.scores),
        passed_over=tuple(map(str, passed_over)),
        early_scores=tuple(str(file.path) for file in reading.files if file.scores - known),
        refused=tuple(file.refusal for file in reading.files if file.refusal),
        preview=tuple(tally.examples) if preview else None,
    )


def _counted(
    traces: Iterator[Logged], barred: set[int], tally: ReadCounts, progress: Callable[[int], None]
) -> Iterator[Logged]:
    """Less those forgotten by their id, which stays when a record is edited. The merge checks other keys."""
    for logged in traces:
        tally.count(logged.trace)
        if tally.read % PROGRESS_EVERY == 0:
            progress(PROGRESS_EVERY)
        if barred and key_of(logged.trace.id) in barred:
            tally.barred += 1
        else:
            yield logged
    progress(tally.read % PROGRESS_EVERY)


def _rescore(table: TraceTable, tally: ReadCounts, preview: bool) -> int:
    read = ScoresRead(table.scores_read())
    news: dict[str, LateScore] = {}
    for name, scores in tally.scores.items():
        for score, row in scores:
            if read.take(name, score, row.place):
                news[name] = news.get(name, LateScore()).then(score)
    return len(news) if preview or not (news or read.has_grown) else table.rescore(news, read.now)


def _check(reading: Reading, known: set[str], unnamed: set[Path]) -> list[Path]:
    """Returns the files that hold no run. That is an error if all do, or if a named one has bad rows."""
    useless = [file for file in reading.files if not file.runs and not file.scores & known]
    is_all = len(useless) == len(reading.files)
    for file in (each for each in useless if is_all or not (each.path in unnamed or each.is_of_scores)):
        unknown = (reading.tally.scores[name][0][1] for name in sorted(file.scores))
        bad = file.first_bad or next(unknown, None)
        if cause := problem(bad) if bad else file.refusal:
            raise InputError(
                f"{cause}\nNo agent run could be read from {file.path.name}, so nothing was stored."
            )
    if is_all:
        raise InputError(_no_run(useless, [*reading.field_map.scores]))
    if reading.example:
        reading.field_map.check_all_found(reading.example)
    return [file.path for file in useless if not file.is_of_scores]


def _no_run(files: list[FileRead], scores: list[str]) -> str:
    names = ", ".join(file.path.name for file in files[:5]) or "the paths given"
    if scores:
        return f"{names} holds no agent run, only scores. Add --map outcome=NAME: {', '.join(scores)}."
    if formats := [file.format for file in files if file.format != "records"]:
        return (
            f"{names} holds no agent run. It is in the format {formats[0]}, but has no request to a model or "
            "an agent. Export the agent's own traces, with the content of their messages."
        )
    return f"There is no record in {names}, and so no agent run. Give a file with one record for each run."
