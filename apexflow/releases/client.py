"""`load`: the live release, for the agent in production."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any

from pydantic_core import to_jsonable_python

from apexflow.core.errors import InputError
from apexflow.core.records import Move
from apexflow.core.render import OTHER_CHAT, is_other_chat, starts_with_prompt
from apexflow.core.values import as_text, digest, input_hash
from apexflow.releases.served import Served, ServedRequest, read_export
from apexflow.releases.serving import no_release, serve_live
from apexflow.store.files import DATA
from apexflow.store.journal import Journal
from apexflow.store.store import Store


class ExportedFile:
    """Where a release is found. As in `Workspace`, `fingerprint` is cheap, and changes when `read` might."""

    def __init__(self, path: Path) -> None:
        self.path, self.inbox = path, path.parent / "inbox"

    def fingerprint(self) -> object:
        found = self.path.stat()
        return found.st_ino, found.st_mtime_ns, found.st_size

    def read(self) -> Served:
        return read_export(self.path)


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path, self.inbox = path, path / DATA / "inbox"
        self._journal = Journal(path / DATA / "journal")
        self._commits = 0
        self._last: tuple[Move, Served] | None = None

    @property
    def has_releases(self) -> bool:
        return len(self._journal) > 0

    def fingerprint(self) -> object:
        """Until there is a release, the prompt's own file is served, so each render reads it."""
        commits = self._journal.reach()
        return (commits, self._journal.folder.stat().st_mtime_ns) if commits else object()

    def read(self) -> Served:
        self._check_whole()
        store = Store(self.path)
        live, last = store.state().serving, self._last
        if last and last[0] == live:
            return last[1]
        served = serve_live(store, live)
        self._last = (live, served) if live else None
        return served

    def _check_whole(self) -> None:
        """A `data` that is gone, or is an older copy, would put an old release live."""
        known = self._commits  # Another thread may count more while this one is counting.
        if (commits := len(self._journal.check())) < known:
            raise InputError(
                f"Files are missing from {self._journal.folder}. Restore them from a backup; "
                "if the workspace was replaced on purpose, load it again."
            )
        self._commits = commits


RETRY_AFTER = 1.0
"""Seconds between tries at a store that cannot be read, and between looks while a release is embedded."""
LONGEST_READ = 30.0
"""Seconds after which a thread that began to read is given up on, as it must be after a fork."""
SECOND_PROMPT = (
    "apexflow was given a chat that starts with a system turn, and sends it after the release's prompt. "
    "If it is your own copy of the prompt, leave it out, since it would undo the release's edits."
)
NO_DOMAIN = (
    "apexflow was given no `domain`, and the workspace has several. So the request lacks the `output_schema` "
    "that the release was tested with."
)
log = logging.getLogger("apexflow")


def load(workspace: str | os.PathLike[str] = ".", *, inbox: str | os.PathLike[str] | None = None) -> "Live":
    """Takes a workspace's folder, or a file that `apexflow export` wrote. Call it once, at start-up.

    `inbox` is the folder that traces are recorded in: by default the workspace's, or one beside the file.
    """
    # Links are followed at each read, since deployments often change a release by moving one.
    path = Path(workspace).absolute()
    source = Workspace(path) if path.is_dir() else ExportedFile(path)
    try:
        live = Live(source, Path(inbox).absolute() if inbox else source.inbox)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}. "
            "Give a workspace's folder, or a file that `apexflow export` wrote."
        ) from error
    if isinstance(source, Workspace) and not source.has_releases:
        log.warning("%s", no_release(path))
    return live


class Live:
    """Safe to share between threads, and across a fork: it holds no lock and no open file."""

    def __init__(self, source: Workspace | ExportedFile, inbox: Path) -> None:
        self._source, self._inbox = source, inbox
        self._latest = self._wanted = source.fingerprint(), source.read()
        self._latest[1].warm()
        self._busy_until = 0.0
        self._embedding: Thread | None = None
        self._problem: str | None = None
        self._warned: set[str] = set()

    def render(
        self,
        input: Any,
        *,
        key: object = None,
        domain: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> ServedRequest:
        """The request for an input, which is text, fields or a chat.

        During a trial, one `key` (a user's id, say) always gets the same release. So does one input.
        `variables` are filled into `{{name}}` in the owner's texts.
        """
        given = input if isinstance(input, str) else to_jsonable_python(input, fallback=str)
        both = self._current()
        served = both.for_key(input_hash(as_text(given)) if key is None else str(key))
        if variables is None and (names := ", ".join(served.own.variables)):
            self._warn_once(f"apexflow was given no `variables`, and leaves unfilled: {names}")
        if served.output_schemas and not (domain or served.default_domain):
            self._warn_once(NO_DOMAIN)
        if is_other_chat(given):
            self._warn_once(f"apexflow was given an input that {OTHER_CHAT}")
        elif starts_with_prompt(given):
            self._warn_once(SECOND_PROMPT)
        request = served.render(
            given, domain, to_jsonable_python(variables and dict(variables), fallback=str)
        )
        if both.rest:
            request["trial"] = both.release
        if both.rest and key is not None:
            request["group"] = digest("key", str(key))
        return request

    def record(
        self,
        request: Mapping[str, Any],
        output: object = None,
        *,
        outcome: float | bool | None = None,
        expected: object = None,
        actions: str | Sequence[object] | None = None,
        lesson: str | None = None,
        files: Sequence[str | os.PathLike[str]] = (),
    ) -> str | None:
        """Stores a redacted trace of the run, and returns its id.

        A full or read-only disk must not fail the user's request: it logs a warning, and returns None.
        """
        from apexflow.releases.recording import to_trace
        from apexflow.store.inbox import append

        notes = {"expected": expected, "actions": actions, "lesson": lesson, "files": files}
        trace = to_trace(request, self._current().time_of, output=output, outcome=outcome, **notes)
        try:
            append(self._inbox, trace)
        except OSError as error:
            log.warning("apexflow could not record a trace in %s: %s", self._inbox, error)
            return None
        return trace.id

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    def _current(self) -> Served:
        """While one thread reads a new release, the others go on with the old one.

        Two may now and then both read. Each release keeps its fingerprint, so no stale one lasts.
        """
        with self._going_on():
            known = self._wanted if self._is_embedding() else self._latest
            if time.monotonic() >= self._busy_until and (found := self._source.fingerprint()) != known[0]:
                self._read(found)
        return self._latest[1]

    def _read(self, fingerprint: object) -> None:
        """Embedding takes seconds, so one thread does it. A release that needs none does not wait for it."""
        self._busy_until = time.monotonic() + LONGEST_READ
        served = self._source.read()
        self._wanted = fingerprint, served
        if not served.embedders or served is self._latest[1]:
            self._take(fingerprint, served)
            return
        if not self._is_embedding():
            self._embedding = thread = Thread(target=self._take, args=(fingerprint, served), name="apexflow")
            thread.start()
        self._busy_until = min(self._busy_until, time.monotonic() + RETRY_AFTER)

    def _is_embedding(self) -> bool:
        return bool(self._embedding and self._embedding.is_alive())

    def _take(self, fingerprint: object, served: Served) -> None:
        with self._going_on():
            served.warm()
            if served is self._wanted[1]:
                self._latest = fingerprint, served
            self._busy_until, self._problem = 0.0, None

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self._busy_until = time.monotonic() + RETRY_AFTER
            if str(error) != self._problem:
                log.warning("apexflow goes on with release %d: %s", self._latest[1].release, error)
            self._problem = str(error)
