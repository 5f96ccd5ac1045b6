"""A workspace's record, under its `data` folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from apexflow.core.errors import InputError
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.records import Release, Tick
from apexflow.core.values import Value, digest
from apexflow.store.cache import Cache
from apexflow.store.calls import CallLog
from apexflow.store.files import write_text
from apexflow.store.journal import Journal

if TYPE_CHECKING:
    import pandas as pd

    from apexflow.store.traces import TraceTable

Kept = TypeVar("Kept", bound=Value)


class AlteredError(InputError):
    """A stored file no longer holds what was written to it."""


class Store:
    """`Store(workspace).sql(query)` is public. Making one writes nothing."""

    def __init__(self, workspace: str | os.PathLike[str] = ".") -> None:
        self.workspace = Path(workspace).resolve()
        self.folder = self.workspace / "data"
        self.journal = Journal(self.folder / "journal")
        self.calls = CallLog(self.folder / "calls")
        self.cache = Cache(self.folder / "cache", self.calls)

    def sql(self, query: str) -> "pd.DataFrame":
        """One SELECT over the views."""
        from apexflow.report.views import query_rows

        frame: pd.DataFrame = query_rows(self, query).to_pandas()
        return frame

    @property
    def traces(self) -> "TraceTable":
        from apexflow.store.traces import TraceTable  # Production reads releases without DuckDB.

        return TraceTable(self.folder / "traces")

    def keep(self, value: Value) -> str:
        """Stores a value under the hash of its content."""
        key, text = digest(value), value.model_dump_json(exclude_defaults=True)
        path = self._object(key)
        if not path.exists() or path.read_bytes() != text.encode():
            write_text(path, text)
        return key

    def get(self, kind: type[Kept], key: str) -> Kept:
        path = self._object(key)
        try:
            if digest(value := kind.model_validate_json(path.read_bytes())) == key:
                return value
        except (OSError, ValueError):
            pass
        raise AlteredError(f"{path} is missing or was altered. Restore it from a backup.")

    def profile(self, key: str) -> Profile:
        return self.get(Profile, key)

    def releases(self) -> list[Release]:
        return [commit.events.release for commit in self.journal if commit.events.release]

    def release(self, which: int | str) -> Release:
        """By number, or "live" or "latest"."""
        state = self.journal.state()
        if state.live is None:
            raise InputError("There is no release yet. Run `apexflow cycle` or `apexflow improve` first.")
        named: dict[Any, int] = {"live": state.live.release, "latest": state.releases - 1}
        number = str(named.get(str(which).lower(), which))
        for commit in reversed(self.journal):
            if (release := commit.events.release) and str(release.number) == number:
                return release
        raise InputError(f"There is no release {which!r}. Give 0 to {state.releases - 1}, latest or live.")

    def ticks(self) -> Iterator[Tick]:
        """The latest first."""
        return (commit.events.tick for commit in reversed(self.journal) if commit.events.tick)

    @contextmanager
    def one_run(self, name: str = "run") -> Iterator[None]:
        """Runs take turns. Readers, approvals and rollbacks do not wait for this."""
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / f".{name}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Another run is writing to {self.workspace}. Waiting for it to end.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _object(self, key: str) -> Path:
        return self.folder / "objects" / f"{key}.json"
