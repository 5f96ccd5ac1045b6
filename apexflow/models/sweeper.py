"""A script that ends the processes which the owner's code started, once its standard input closes.

The system closes that pipe however apexflow dies. A process is known by its id, which comes on the pipe, or
by a mark in its environment, which stays with it when it leaves its parent or its session.
"""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK = "APEXFLOW_PARENT"
GRACE_SECONDS = 0.3
SWEEPS = 3
"""A process may start another while it is being ended."""


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process, *process.children(recursive=True)]
    return found


def end(processes: Iterable[psutil.Process], *, gently: bool = False) -> None:
    """psutil never signals a later process that has been given the same id."""
    for process in processes:
        with suppress(psutil.Error):
            process.terminate() if gently else process.kill()


def _marked(mark: str) -> list[psutil.Process]:
    every = psutil.process_iter(["environ"])
    return [each for each in every if (each.info["environ"] or {}).get(MARK) == mark]


def _sweep(mark: str) -> None:
    named = []
    for pid, began in map(str.split, sys.stdin):
        with suppress(psutil.Error):
            if abs((found := psutil.Process(int(pid))).create_time() - float(began)) < 2:
                named.append(found)
    if left := with_descendants([*named, *_marked(mark)]):
        end(left, gently=True)
        time.sleep(GRACE_SECONDS)
        for _ in range(SWEEPS):
            end(with_descendants([*left, *_marked(mark)]))


if __name__ == "__main__":
    _sweep(sys.argv[1])
