"""Runs an Ollama server on a free loopback port, for as long as it is needed."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from apexflow.core.errors import OutageError
from apexflow.models import tether
from apexflow.models.client import FAILURES, connect
from apexflow.models.install import cache_folder

START_SECONDS = 60
SETTINGS = {
    "OLLAMA_NO_CLOUD": "1",
    "OLLAMA_KEEP_ALIVE": "1h",
    # Pruning at start would delete the files that another run is importing into the same folder.
    "OLLAMA_NOPRUNE": "1",
}


@contextmanager
def launch(program: Path, settings: Mapping[str, str]) -> Iterator[str]:
    """Yields the server's address. The user's own OLLAMA_ variables win over our settings."""
    host = f"http://127.0.0.1:{free_port()}"
    log = cache_folder() / "ollama.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-I", tether.__file__, program, "serve"],
            env={**SETTINGS, **settings, **os.environ, "OLLAMA_HOST": host},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not answers(host):
            if process.poll() is not None or time.monotonic() > deadline:
                raise OutageError(
                    f"`{program} serve` did not start. Read {log} for the cause, "
                    "or set `host` under [model] to a running Ollama."
                )
            time.sleep(0.05)
        yield host
    finally:
        process.communicate(b"\n")


def answers(host: str) -> bool:
    try:
        connect(host, 5).digests()
    except FAILURES:
        return False
    return True


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
