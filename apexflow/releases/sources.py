"""Where production finds its release. `fingerprint` is cheap, and changes whenever `read` might."""

from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.records import Move
from apexflow.releases.served import Served, read_export
from apexflow.releases.serving import serve_live
from apexflow.store.journal import Journal
from apexflow.store.store import Store


class ExportedFile:
    def __init__(self, path: Path) -> None:
        self.path, self.inbox = path, path.parent / "inbox"

    def fingerprint(self) -> object:
        found = self.path.stat()
        return found.st_ino, found.st_mtime_ns, found.st_size

    def read(self) -> Served:
        return read_export(self.path)


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path, self.inbox = path, path / "data" / "inbox"
        self._journal = Journal(path / "data" / "journal")
        self._commits = 0
        self._last: tuple[Move, Served] | None = None

    @property
    def has_releases(self) -> bool:
        return len(self._journal) > 0

    def fingerprint(self) -> object:
        """Until there is a release, the prompt's own file is served, so each render reads it."""
        commits = len(self._journal)
        return (commits, self._journal.folder.stat().st_mtime_ns) if commits else object()

    def read(self) -> Served:
        self._check_whole()
        store = Store(self.path)
        live, last = store.state().live, self._last
        if last and last[0] == live:
            return last[1]
        served = serve_live(store, live)
        self._last = (live, served) if live else None
        return served

    def _check_whole(self) -> None:
        """A journal that has lost a file reads as an earlier one, and would put an old release live."""
        highest = max(
            (int(path.stem) for path in self._journal.folder.glob("[0-9]" * 8 + ".json")), default=0
        )
        commits = len(self._journal)
        if commits < max(highest, self._commits):
            raise InputError(
                f"Files are missing from {self._journal.folder}. Restore them from a backup; "
                "if the workspace was replaced on purpose, load it again."
            )
        self._commits = commits
