"""The log files that paths, folders and patterns stand for."""

import glob
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.files.rows import READERS, format_of, rotation, unrotated

UNTELLING_SUFFIXES = ("log", "txt")
OWN = (
    *("aside", "bills", "cache", "calls", "inbox", "objects", "prefect", "trials", "weights", "causes.json"),
    *("journal", "journal.head", "traces", "traces.listing", "evaluations", "evaluations.listing"),
    *("applied.json", "applied.written", "splits.parquet", "splits.written", "shown.json"),
)
"""What apexflow keeps in `data/`, where an owner may keep logs too."""


def find_logs(
    paths: Sequence[Path], data: Path, format: str | None
) -> tuple[list[Path], list[Path], set[Path]]:
    """The logs, the files passed over, and the logs only found in a folder, which may be no logs at all."""
    logs, passed_over, named = [], [], set()
    own = [(data / name).resolve() for name in OWN]
    suffixes = [*READERS, *(UNTELLING_SUFFIXES if format else ())]
    for path in (match for given in paths for match in _matches(given)):
        if not path.is_dir():
            logs.append(path)
            named.add(path)
            continue
        files = [file for file in _visible_files(path) if not any(map(file.resolve().is_relative_to, own))]
        if not (found := [file for file in files if format_of(file) in suffixes]):
            raise InputError(
                f"{path} holds no log file. Give a folder with files of: {', '.join(READERS)}. "
                "For .log or .txt files, add --format."
            )
        logs += found
        passed_over += [file for file in files if format_of(file) not in suffixes]
    return _oldest_first([*dict.fromkeys(logs)]), passed_over, {*logs} - named


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    # Path.glob takes no absolute pattern.
    if found := glob.glob(str(path.expanduser()), recursive=True):  # noqa: PTH207
        return sorted(map(Path, found))
    cause = "matches no file" if glob.escape(str(path)) != str(path) else "does not exist"
    raise InputError(f"{path} {cause}. Give the path of a log file, or of a folder of them.")


def _visible_files(folder: Path) -> list[Path]:
    """Not those that start with a dot, nor the locks that Excel leaves beside an open workbook."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )


def _oldest_first(logs: list[Path]) -> list[Path]:
    """The rotations of one log change places, so that a later score wins. Copying changes a file's time, so
    their names tell their order."""

    def log_of(path: Path) -> Path:
        return path.parent / unrotated(path.name)

    def age(path: Path) -> tuple[bool, str, int]:
        date, number = rotation(path.name)
        return path == log_of(path), date, -number

    rotations: defaultdict[Path, deque[Path]] = defaultdict(deque)
    for path in sorted(logs, key=age):
        rotations[log_of(path)].append(path)
    return [rotations[log_of(path)].popleft() for path in logs]
