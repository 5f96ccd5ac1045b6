"""The log files that paths, folders and patterns stand for."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.files.rows import READERS, format_of, unrotated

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
    return [*dict.fromkeys(logs)], passed_over, {*logs} - named


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    # Path.glob takes no absolute pattern.
    if found := glob.glob(str(path.expanduser()), recursive=True):  # noqa: PTH207
        return _in_order(map(Path, found))
    cause = "matches no file" if glob.escape(str(path)) != str(path) else "does not exist"
    raise InputError(f"{path} {cause}. Give the path of a log file, or of a folder of them.")


def _visible_files(folder: Path) -> list[Path]:
    """Not those that start with a dot, nor the locks that Excel leaves beside an open workbook."""
    return _in_order(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """By name, and the rotations of one log from the oldest on, so that a later score wins."""

    def place(path: Path) -> tuple[Path, bool, int, Path]:
        name = unrotated(path.name)
        is_rotated = name != path.name and path.is_file()
        return path.parent / name, not is_rotated, path.stat().st_mtime_ns if is_rotated else 0, path

    return sorted(paths, key=place)
