"""The owner's program as the agent: a request on standard input, and a reply on standard output."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from apexflow.agents.agent import RunFailed
from apexflow.agents.outside import MOST_BYTES, Busy, OutsideAgent, Request
from apexflow.errors import InputError

TRY_LATER = 75
"""EX_TEMPFAIL, of sysexits.h."""
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class CommandAgent(OutsideAgent):
    command: tuple[str, ...]
    workspace: Path
    version: str
    timeout: float

    @property
    def identity(self) -> tuple[str, ...]:
        return self.command

    def call(self, request: Request) -> object:
        # Files and not pipes: a child that the command leaves behind would hold a pipe open.
        with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
            given.write(json.dumps(request).encode() + b"\n")
            given.seek(0)
            with self._started(given, out, err) as process:
                status = self._wait(process, out, err)
            reply, complaint = _read(out), _read(err)
        if status:
            cause = f"{_ending(status)}: {self.excerpt(complaint.strip() or reply) or 'it wrote nothing'}"
            raise Busy(cause) if status == TRY_LATER else RunFailed(cause)
        return self.read_reply(reply, reply.strip().rpartition("\n")[2])

    @contextmanager
    def _started(self, given: IO[bytes], out: IO[bytes], err: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
        # So that "python" is found when apexflow's own environment is not activated.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        with _process_group() as group:
            try:
                process = subprocess.Popen(
                    self.command,
                    cwd=self.workspace,
                    env={**os.environ, "PATH": path},
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    process_group=group,
                )
            except OSError as error:
                raise InputError(
                    f"Cannot run {self.command[0]!r} in {self.workspace}: {error.strerror}. "
                    'Correct `command` under [agent]; it is a list such as ["node", "agent.js"].'
                ) from error
            try:
                yield process
            finally:
                process.kill()
                process.wait()

    def _wait(self, process: subprocess.Popen[bytes], *written: IO[bytes]) -> int:
        deadline = time.monotonic() + self.timeout
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if sum(os.fstat(file.fileno()).st_size for file in written) > MOST_BYTES:
                raise self.too_long()
            if process.returncode is not None:
                return process.returncode
            if time.monotonic() > deadline:
                raise self.too_slow()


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
    file.seek(0)
    return file.read().decode("utf-8-sig", errors="replace")


def _ending(status: int) -> str:
    return f"the agent exited with status {status}" if status > 0 else f"the agent died of signal {-status}"
