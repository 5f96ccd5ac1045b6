"""Log files as a stream of traces. Each file goes to the importer that recognises it, or is mapped."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apexflow.core.errors import InputError
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.trace import Logged, key_of
from apexflow.files.cells import read_id
from apexflow.files.names import fold
from apexflow.files.reading import Bad, Wanted
from apexflow.files.rows import READERS, Row, read_records
from apexflow.files.transcript import is_message, objects
from apexflow.ingest.columns import BadRowError, ColumnReader, logged_from, score_in
from apexflow.ingest.importers import IMPORTERS, messages
from apexflow.ingest.importers.gathering import MISSHAPEN, Gathered, Gathering
from apexflow.ingest.importers.importer import Importer, LoggedRun, OddScoreError
from apexflow.ingest.log import Log
from apexflow.ingest.mapping import FieldMap
from apexflow.ingest.message_rows import MessageRows
from apexflow.ingest.tally import ReadCounts, bad_row, problem, unreadable_row
from apexflow.store.aside import SetAside

LOOKED_AT = 30
"""Records that are tried on each importer."""
HOPELESS = 10_000
"""A file that starts with this many bad rows is read no further."""
Record = tuple[str, dict[str, Any] | Bad]


@dataclass
class FileRead:
    path: Path
    format: str = "records"
    runs: int = 0
    scores: set[str] = field(default_factory=set)
    is_of_scores: bool = False
    """Whether a tool's scores are among its records, used or not."""
    first_bad: SetAside | None = None
    refusal: str | None = None
    """Why a file that was found in a folder is no log."""


@dataclass
class Reading:
    field_map: FieldMap
    scoring: TraceSettings
    format: str | None
    table: str | None
    tally: ReadCounts
    files: list[FileRead] = field(default_factory=list)
    example: Row | None = None
    """A record to show the fields of."""

    def traces(self, paths: Sequence[Path], unnamed: Collection[Path] = ()) -> Iterator[Logged]:
        """A file among `unnamed` that gives nothing is passed over, and none of its rows is kept."""
        if self.format and self.format not in (*READERS, *IMPORTERS):
            names = ", ".join([*READERS, *IMPORTERS])
            raise InputError(f"{self.format!r} is not a format that apexflow reads. Choose from: {names}.")
        with closing(Gathering()) as gathering:
            for path in paths:
                self.files.append(file := FileRead(path))
                records = self._records(path)
                try:
                    start = list(islice(records, LOOKED_AT))
                except InputError as error:
                    if path not in unnamed:
                        raise
                    file.refusal = str(error)
                    continue
                if importer := self._importer([each for _, each in start if isinstance(each, dict)]):
                    self._gather(file, importer, chain(start, records), gathering)
                    continue
                mark, example = self.tally.mark(), self.example
                yield from self._mapped(file, chain(start, records))
                if path in unnamed and file.first_bad and not file.runs and not file.scores:
                    file.refusal, self.example = problem(file.first_bad), example
                    self.tally.take_back(mark)
            reader = ColumnReader(self.scoring)
            yield from filter(None, (self._joined(each, reader) for each in gathering))
            reader.check_scale(odd=1)

    def _records(self, path: Path) -> Iterator[Record]:
        wanted = Wanted([*self.field_map.hoped_for, *messages.COLUMNS], self.table, _is_one_run)
        return read_records(path, wanted, self.format if self.format in READERS else None)

    def _rows(self, path: Path) -> Iterator[Row]:
        return (Row(where, record) for where, record in self._records(path) if isinstance(record, dict))

    def _importer(self, records: list[dict[str, Any]]) -> Importer | None:
        if self.format in IMPORTERS:
            return IMPORTERS[self.format]
        if {"task", "messages"} & self.field_map.given.keys():
            return None
        return next((each for each in IMPORTERS.values() if any(map(each.recognises, records))), None)

    def _mapped(self, file: FileRead, records: Iterator[Record]) -> Iterator[Logged]:
        log = Log(self.field_map, self.scoring, lambda: self._rows(file.path))
        for number, (where, record) in enumerate(records):
            if number == HOPELESS and not file.runs and not file.scores:
                break
            if isinstance(record, Bad):
                self._put_aside([file], unreadable_row(where, record))
                continue
            self.example = row = Row(where, record)
            try:
                read = log.read(row)
            except BadRowError as error:
                self._put_aside([file], bad_row(where, str(error), record))
                continue
            if isinstance(read, Logged):
                file.runs += 1
                yield read
            else:
                file.scores.add(read[0])
                reason = f"no trace has the id {read[0]!r} to take this score, and {log.no_task(row)}"
                self.tally.add_score(*read, bad_row(where, reason, record))
        log.reader.check_scale()

    def _gather(self, file: FileRead, importer: Importer, records: Iterator[Record], into: Gathering) -> None:
        file.format = importer.name
        table = MessageRows(self.field_map, self.scoring, file.path.name, lambda: self._rows(file.path))
        for where, record in records:
            if isinstance(record, Bad):
                self._put_aside([file], unreadable_row(where, record))
                continue
            try:
                fields = table.completed(Row(where, record)) if importer is messages.IMPORTER else record
            except BadRowError as error:
                self._put_aside([file], bad_row(where, str(error), record))
                continue
            try:
                into.add(importer, len(self.files) - 1, where, fields)
            except MISSHAPEN as error:
                file.is_of_scores |= isinstance(error, OddScoreError)
                self._put_aside([file], bad_row(where, _reason(importer, error), record))

    def _joined(self, gathered: Gathered, reader: ColumnReader) -> Logged | None:
        importer = IMPORTERS[gathered.importer]
        files = [self.files[number] for number in gathered.files]
        where = f"{gathered.where}, run {gathered.id:.60}" if gathered.id else gathered.where
        try:
            run = importer.join(gathered.pieces)
            (keyed := run.keyed or run.columns)["id"] = run.columns["id"] = gathered.id
            values, fields = self._scored(run, importer.name, where, files, reader)
            outcome = {name: values.pop(name) for name in values.keys() & {"outcome"}}
            columns = reader.read(where, values, fields) | outcome
        except MISSHAPEN as error:
            self._put_aside(files, bad_row(where, _reason(importer, error), gathered.pieces))
            return None
        self.example = Row(where, {rating.name: None for rating in run.ratings} | run.metadata)
        for file in files:
            file.is_of_scores |= bool(run.ratings)
        if columns.get("task"):
            for file in files:
                file.runs += 1
            record = key_of(*(value for name, value in keyed.items() if name != "chat"), run.ratings)
            firm = bool(gathered.id or columns.get("timestamp"))
            logged = logged_from(columns, record, _run_key(importer, keyed) if firm else record, firm)
            return logged if "group" in self.field_map.given else _grouped(logged, run.group)
        if score := score_in(columns):
            for file in files:
                file.scores.add(columns["id"])
            reason = "this scores a trace that is not held. Ingest that, and then this again."
            self.tally.add_score(columns["id"], score, bad_row(where, reason, gathered.pieces))
        elif run.lacks:
            self._put_aside(files, bad_row(where, run.lacks, gathered.pieces))
        elif not run.ratings or run.columns.get("timestamp"):
            self.tally.not_runs += 1
        return None

    def _scored(
        self, run: LoggedRun, format: str, where: str, files: list[FileRead], reader: ColumnReader
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """As `FieldMap.imported`, with the outcome read. A score that cannot be is set aside, not its run."""
        valued = {each.name for each in run.ratings if each.name and each.value is not None}
        for each in (each for each in run.ratings if each.name not in valued):
            reason = (
                f"the score {each.name!r:.60} has no {'value' if each.name else 'name'}, and is not used."
            )
            self._put_aside(files, bad_row(where, reason, each._asdict()))
        run = replace(run, ratings=[each for each in run.ratings if each.name in valued])
        while "outcome" in (found := self.field_map.imported(run, format))[0]:
            values, fields = found
            try:
                return values | reader.read(where, {"outcome": values["outcome"]}, fields), fields
            except BadRowError as error:
                odd = {fields["outcome"]: values.pop("outcome")}
                self._put_aside(files, bad_row(where, f"{error}. The run is kept without this score.", odd))
            name = fold(fields["outcome"].removeprefix("scores."))
            same = [each for each in run.ratings if fold(each.name) == name and each.value is not None]
            if not same:
                break
            run = replace(run, ratings=[each for each in run.ratings if each is not same[-1]])
        return found

    def _put_aside(self, files: list[FileRead], row: SetAside) -> None:
        for file in files:
            file.first_bad = file.first_bad or row
        self.tally.put_aside(row)


def _grouped(logged: Logged, group: object) -> Logged:
    """No key covers this group. Otherwise a log that was stored without it would undo later scores."""
    if not (name := read_id(group)):
        return logged
    return logged._replace(trace=logged.trace.model_copy(update={"group": name}))


def _run_key(importer: Importer, columns: dict[str, Any]) -> int:
    """A trace's id is its own. A session's may be reused, but it starts only once.

    Where not even the start tells runs apart, their steps do, and one that has grown is known as a chat is.
    """
    names = ["id"] if importer.across_files else ["id", "timestamp", "task"]
    if columns["id"] and not importer.across_files and (importer.starts or not columns["timestamp"]):
        names.append("actions")
    return key_of(importer.name, *(columns[name] for name in names))


def _is_one_run(document: dict[str, Any]) -> bool:
    is_chat = any(map(is_message, objects(document.get("messages"))))
    return is_chat or any(importer.recognises(document) for importer in IMPORTERS.values())


def _reason(importer: Importer, error: Exception) -> str:
    shape = f"this does not have the shape of the format {importer.name} ({error!r:.100}). Export it again."
    return str(error) if isinstance(error, InputError) else shape
