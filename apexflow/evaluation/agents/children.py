"""No process that the owner's code starts outlives apexflow."""

import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import thread as pools
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from apexflow.models import sweeper


class _Sweeper:
    """The owner's code shares our environment, so that is marked for as long as any of it runs."""

    def __init__(self) -> None:
        self.lock, self.mark, self.running = threading.Lock(), uuid.uuid4().hex, 0
        self.process: subprocess.Popen[bytes] | None = None
        self.inherited = os.environ.get(sweeper.MARK, "")

    def enter(self) -> None:
        with self.lock:
            if self.process is None:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", sweeper.__file__, self.mark],
                    env={**os.environ, sweeper.MARK: ""},
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self.running += 1
            os.environ[sweeper.MARK] = self.mark

    def leave(self) -> None:
        with self.lock:
            self.running -= 1
            if not self.running:  # To delete it would trip a thread that is copying the environment.
                os.environ[sweeper.MARK] = self.inherited

    def add(self, child: psutil.Process) -> None:
        with self.lock, suppress(OSError, ValueError):
            if self.process and self.process.stdin:
                self.process.stdin.write(f"{child.pid} {child.create_time()}\n".encode())

    def sweep(self) -> None:
        with self.lock:
            process, self.process = self.process, None
        if process:
            process.communicate()

    def let_go(self) -> None:
        """In a fork, which would otherwise hold the pipe open."""
        if self.process and self.process.stdin:
            self.process.stdin.close()
        self.lock, self.process, self.mark = threading.Lock(), None, uuid.uuid4().hex


_sweeper = _Sweeper()
exiting = threading.Event()


def _at_exit() -> None:
    """Before Python waits for its threads, some of which wait for the owner's code."""
    exiting.set()
    _sweeper.sweep()
    # It would also wait for the workers of any pool that a hung function has made.
    workers = pools._threads_queues
    for worker in [each for each in list(workers) if each.daemon]:
        workers.pop(worker).put(None)  # type: ignore[attr-defined]


with suppress(RuntimeError):  # The main thread has already ended.
    threading._register_atexit(_at_exit)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_sweeper.let_go)


class Children:
    """Those that one thread starts from now on. Linux lists them, which also finds the ones with no mark:
    forks, and programs that are given an environment of their own."""

    def __init__(self) -> None:
        self._list = Path(f"/proc/self/task/{threading.get_native_id()}/children")
        self._known, self._found = self._read(), list[psutil.Process]()

    def _read(self) -> set[str]:
        try:
            return set(self._list.read_text().split())
        except OSError:
            return set()

    def look(self) -> None:
        for pid in self._read() - self._known:
            self._known.add(pid)
            with suppress(psutil.Error):
                self._found.append(child := psutil.Process(int(pid)))
                _sweeper.add(child)

    def end(self) -> None:
        self.look()
        sweeper.end(sweeper.with_descendants(self._found))


@contextmanager
def marking() -> Iterator[None]:
    """Whatever is started meanwhile ends when apexflow does."""
    _sweeper.enter()
    try:
        yield
    finally:
        _sweeper.leave()


@contextmanager
def watched() -> Iterator[Children]:
    """For the thread that runs the owner's code."""
    children = Children()
    try:
        yield children
    finally:
        children.look()
