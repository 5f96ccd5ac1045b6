"""Ingests the watched logs that are new or have changed, and what production has recorded."""

import time
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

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
"""A file that cannot be read and is younger than this may be half written, so it is left for next time."""


def take_in_watched(
    store: Store, mapping: dict[str, str] | None = None, format: str | None = None
) -> Ingested:
    """A file that cannot be read holds up no other. It is reported once the rest are stored."""
    settings = read_settings(store.workspace)
    recorded = take_in(store, [], {})
    given = {"map": mapping or settings.schedule.map, "format": format or settings.schedule.format}
    watching = settings.schedule.model_copy(update=given)
    marks = {path: _mark(path, digest(given, settings.traces)) for path in _logs(store, watching)}
    record = home(store) / "watched"
    seen = set(record.read_text().split()) if record.exists() else set()
    problems: dict[Path, InputError] = {}
    changed = [path for path, mark in marks.items() if mark not in seen]
    batches = _take_in(store, changed, watching, problems)
    write_text(record, "\n".join(mark for path, mark in marks.items() if path not in problems))
    lasting = [str(error) for path, error in problems.items() if _age(path) > SETTLE_SECONDS]
    if lasting:
        raise InputError(
            f"{len(lasting)} of the watched files cannot be read; the rest are stored. {lasting[0]}"
        )
    for path in problems:
        say(f"{path} cannot be read yet, and may be half written. The next run tries it again.")
    return reduce(_together, batches, recorded)


def _together(first: Ingested, second: Ingested) -> Ingested:
    """Counts add up, lists are joined, and so are the columns found."""
    joined = {name: value + getattr(second, name) for name, value in first if isinstance(value, int | tuple)}
    return first.model_copy(update={**joined, "fields": first.fields | second.fields})


def _logs(store: Store, settings: ScheduleSettings) -> list[Path]:
    if not settings.watch:
        say(f"No path was given, and {FILE} has no `watch` under [schedule], so no log file is read.")
    logs: list[Path] = []
    for name in settings.watch:
        path = (store.workspace / Path(name).expanduser()).resolve()
        if not path.exists():
            raise InputError(f"{path} does not exist. Create it, or correct `watch` under [schedule].")
        if store.folder.is_relative_to(path):
            raise InputError(
                f"`watch` under [schedule] names {path}, which holds the workspace's own tasks and data. "
                "Name a folder that holds only logs."
            )
        try:
            logs += find_logs([path], store.folder, settings.format)[0]
        except InputError as nothing_yet:
            say(str(nothing_yet))
    return [path for path in logs if path.stat().st_size]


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


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
