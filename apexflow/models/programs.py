"""Runs other programs, once or as servers, so that none outlives apexflow."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from apexflow.core.errors import OutageError
from apexflow.models import tether

MOST_BYTES = 10_000_000
POLL_SECONDS = 0.02


class CannotStart(Exception):
    """Its message names the program, the folder and the cause."""


class TooSlow(Exception):
    pass


class TooLong(Exception):
    pass


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def how(self) -> str:
        return f"exited with status {self.status}" if self.status >= 0 else f"died of signal {-self.status}"


def run_program(command: Sequence[str], given: str, folder: Path, timeout: float) -> Ended:
    """Whatever the program started is ended with it."""
    # Files and not pipes: a child that the command leaves behind would hold a pipe open.
    with TemporaryFile() as stdin, TemporaryFile() as out, TemporaryFile() as err, _process_group() as group:
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        # So that "python" is found when apexflow's own environment is not activated.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "PATH": path},
                stdin=stdin,
                stdout=out,
                stderr=err,
                process_group=group,
            )
        except OSError as error:
            raise CannotStart(f"Cannot run {command[0]!r} in {folder}: {error.strerror}.") from error
        try:
            return Ended(_wait(process, timeout, out, err), _read(out), _read(err))
        finally:
            process.kill()
            process.wait()


@contextmanager
def run_server(
    command: Sequence[str],
    environment: Mapping[str, str],
    log: Path,
    *,
    ready: Callable[[], bool],
    seconds: float,
    failure: str,
) -> Iterator[None]:
    """Raises `failure` if the server ends, or is not `ready` within `seconds`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-I", tether.__file__, *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + seconds
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise OutageError(failure)
            time.sleep(0.2)
        yield
    finally:
        process.communicate(b"\n")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait(process: subprocess.Popen[bytes], timeout: float, *written: IO[bytes]) -> int:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
        if sum(os.fstat(file.fileno()).st_size for file in written) > MOST_BYTES:
            raise TooLong
        if process.returncode is not None:
            return process.returncode
        if time.monotonic() > deadline:
            raise TooSlow


@contextmanager
def _process_group() -> Iterator[int]:
    """Its leader ends the whole group when its input closes, which happens even if apexflow is killed."""
    script = "read -r _; kill -s KILL 0"
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(leader.pid, signal.SIGKILL)


def _read(file: IO[bytes]) -> str:
    """By position and size, since a child that was left behind may still be writing."""
    size = min(os.fstat(file.fileno()).st_size, MOST_BYTES)
    return os.pread(file.fileno(), size, 0).decode("utf-8-sig", errors="replace")
