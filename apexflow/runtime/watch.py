"""Ingests the watched logs that are new or have changed, and what production has recorded."""

import os
import shutil
import time
from collections.abc import Container, Mapping, Sequence
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.settings import FILE, read_settings
from apexflow.core.settings.schedule import ScheduleSettings
from apexflow.core.values import digest
from apexflow.ingest.finding import find_logs
from apexflow.ingest.ingest import Ingested
from apexflow.loop.intake import take_in
from apexflow.runtime.home import home
from apexflow.store.files import write_text
from apexflow.store.store import Store

SETTLE_SECONDS = 60
"""A file that is younger than this may be half written. If it cannot be read, it is left for one more run."""
EARLY = "early-"
"""Before the mark of a file with scores whose runs have not come. It is read again with any new log."""


def take_in_watched(
    store: Store, mapping: dict[str, str] | None = None, format: str | None = None
) -> Ingested:
    """A file or folder that cannot be read holds up no other. It is reported once the rest are stored."""
    settings = read_settings(store.workspace)
    recorded = take_in(store, [], {})
    given = {"map": mapping or settings.schedule.map, "format": format or settings.schedule.format}
    watching = settings.schedule.model_copy(update=given)
    marks = {path: _mark(path, digest(given, settings.traces)) for path in _logs(store, watching)}
    record = home(store) / "watched"
    seen = set(record.read_text().split()) if record.exists() else set()
    early = {mark for mark in seen if mark.startswith(EARLY)}
    if recorded.from_inbox or any(seen.isdisjoint((mark, EARLY + mark)) for mark in marks.values()):
        seen -= early
    notes = {path: note for path, mark in marks.items() for note in (mark, EARLY + mark) if note in seen}
    problems: dict[Path, InputError] = {}
    with TemporaryDirectory(prefix="apexflow-") as folder:
        new = {
            _whole_rows(path, Path(folder, mark)): path for path, mark in marks.items() if path not in notes
        }
        found = reduce(_together, _take_in(store, [*new], watching, problems), recorded)
    for read, path in new.items():
        if read != path:
            say(f"The last line of {path} may be half written, so a later run reads it.")
            problems.pop(read, None)
        elif path in problems and EARLY + marks[path] in early:  # Still none of its runs has come.
            notes[path] = EARLY + marks[path]
            del problems[path]
        elif path in problems:
            notes[path] = _failed(path)
        else:
            notes[path] = EARLY * (str(path) in found.early_scores) + marks[path]
    write_text(record, "\n".join(notes.values()))
    if missing := [path for path in _watched(store, watching) if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Create it, or correct `watch` under [schedule].")
    _report(problems, seen)
    return found.model_copy(update={"refused": (*found.refused, *map(str, problems.values()))})


def _report(problems: Mapping[Path, InputError], seen: Container[str]) -> None:
    if lasting := [error for path, error in problems.items() if _failed(path) in seen or not _is_fresh(path)]:
        raise InputError(
            f"{len(lasting)} of the watched files cannot be read; the rest are stored. {lasting[0]}"
        )
    for path, error in problems.items():
        say(f"{path} may be half written, so the next run tries it again. {error}")


def _whole_rows(path: Path, folder: Path) -> Path:
    """The file or, for a table whose last line is still being written, a copy in `folder` without that."""
    if path.suffix.lower() not in (".csv", ".tsv") or not _is_fresh(path):
        return path
    with path.open("rb") as file:
        if (size := sum(len(line) for line in file if line.endswith(b"\n"))) == file.tell():
            return path
    folder.mkdir()
    os.truncate(copy := shutil.copyfile(path, folder / path.name), size)
    return copy


def _together(first: Ingested, second: Ingested) -> Ingested:
    """Counts add up, lists are joined, and so are the columns found."""
    joined = {name: value + getattr(second, name) for name, value in first if isinstance(value, int | tuple)}
    return first.model_copy(update={**joined, "fields": first.fields | second.fields})


def _watched(store: Store, settings: ScheduleSettings) -> list[Path]:
    return [(store.workspace / Path(name).expanduser()).resolve() for name in settings.watch]


def _logs(store: Store, settings: ScheduleSettings) -> list[Path]:
    if not settings.watch:
        say(f"No path was given, and {FILE} has no `watch` under [schedule], so no log file is read.")
    logs: list[Path] = []
    for path in filter(Path.exists, _watched(store, settings)):
        if store.folder.is_relative_to(path):
            raise InputError(
                f"`watch` under [schedule] names {path}, which holds the workspace's own tasks and data. "
                "Name a folder that holds only logs."
            )
        try:
            logs += find_logs([path], store.folder, settings.format)[0]
        except InputError as nothing_yet:
            say(str(nothing_yet))
    # The oldest first, so that a later score wins, whatever a rotation has named the files.
    return sorted((path for path in logs if path.stat().st_size), key=lambda path: path.stat().st_mtime_ns)


def _take_in(
    store: Store, paths: Sequence[Path], settings: ScheduleSettings, problems: dict[Path, InputError]
) -> list[Ingested]:
    """An ingest takes all of its files or none, so one that fails is halved until the culprit is alone."""
    if not paths:
        return []
    try:
        return [take_in(store, paths, settings.map, settings.format)]
    except InputError as error:
        if len(paths) == 1:
            problems[paths[0]] = error
            return []
    halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
    return [batch for half in halves for batch in _take_in(store, half, settings, problems)]


def _mark(path: Path, reading: str) -> str:
    facts = path.stat()
    return digest(str(path), facts.st_size, facts.st_mtime_ns, reading)


def _failed(path: Path) -> str:
    return digest("failed", str(path))


def _is_fresh(path: Path) -> bool:
    return time.time() - path.stat().st_mtime <= SETTLE_SECONDS
