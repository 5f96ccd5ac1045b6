"""Traces on their way from production to the trace table, as JSON Lines.

Writers append under a lock, and hold no file open between traces. So a file that was renamed under that
lock is complete, and can be read at leisure.
"""

import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from filelock import FileLock, Timeout

from apexflow.core.errors import InputError
from apexflow.core.progress import say
from apexflow.core.trace import CHAT_FIELDS, Trace
from apexflow.core.values import digest
from apexflow.store.files import atomic, make_folder, newest_lines
from apexflow.store.store import Store

LONGEST_WAIT = 10
"""Seconds that a writer waits for its turn."""
READERS_WAIT = 0.2
UNREADABLE = "unreadable.txt"


def append(inbox: Path, trace: Trace) -> None:
    # A workspace on a version that knows no messages or groups reads the first line. We take the second.
    newer = {*CHAT_FIELDS, "group"}
    forms = (trace.model_dump_json(exclude_defaults=True, exclude=less) for less in (newer, None))
    line = "".join(f"{form}\n" for form in dict.fromkeys(forms)).encode()
    # A name for each day and machine, so that several inboxes can be copied into one.
    path = inbox / f"{datetime.now(UTC):%Y-%m-%d}-{digest(socket.gethostname())[:8]}.jsonl"
    make_folder(inbox)
    with FileLock(inbox / ".lock").acquire(LONGEST_WAIT, poll_interval=0.002), path.open("ab+") as file:
        # A writer that was killed may have left half a line, which must not spoil this one.
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)


def drain(store: Store, patience: float = -1) -> int:
    """Moves the inbox into the trace table, and returns how many were new. Safe to cut off and repeat.

    With a `patience`, in seconds, it raises `Timeout` if another process is at work there for longer.
    """
    inbox = store.folder / "inbox"
    with suppress(InputError):  # Whoever needs a damaged file says so.
        store.traces.parts.merge()  # An earlier version may have left thousands of files.
    if not any(inbox.glob("*.jsonl")) and not any(inbox.glob("*.taken")):
        return 0
    with FileLock(inbox / ".drain.lock", timeout=patience):
        with FileLock(store.traces.folder / ".lock", timeout=patience):
            pass  # An ingest can hold the table for minutes, and `add` would wait for it.
        with FileLock(inbox / ".lock").acquire(patience, poll_interval=0.002):
            for path in list(inbox.glob("*.jsonl")):
                path.rename(inbox / f"{path.stem}-{uuid.uuid4().hex[:8]}.taken")
        taken, unreadable = sorted(inbox.glob("*.taken")), list[bytes]()
        copies = groupby(_traces(taken, unreadable), lambda trace: (trace.id, trace.outcome))
        added = store.traces.add(last for _, (*_, last) in copies)
        if unreadable:
            with atomic(inbox / UNREADABLE) as draft:
                draft.write_bytes(b"".join([*newest_lines(inbox / UNREADABLE), *unreadable]))
            say(
                f"Lines of the inbox that hold no trace: {len(unreadable)}. They are in {inbox / UNREADABLE}."
            )
        for path in taken:
            path.unlink()
    return added


def drain_if_free(store: Store) -> None:
    """For commands that only look. What they leave is taken in by the next."""
    from apexflow.store.evaluations import merge_evaluations  # Production writes here without DuckDB.

    with suppress(Timeout):
        drain(store, READERS_WAIT)
    with suppress(InputError):
        merge_evaluations(store)


def _traces(paths: Sequence[Path], unreadable: list[bytes]) -> Iterator[Trace]:
    for path in paths:
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                try:
                    yield Trace.model_validate_json(line)
                except ValueError:
                    unreadable.append(line.rstrip() + b"\n")
