"""Kills `apexflow improve` at seeded points, runs it again, and compares the record with an unbroken run's.

python -m benchmarks.crashes [FIRST POINT] [LAST POINT]

The agent and the writer are simulated; the store, the flow and the Prefect server are real.
"""

import os
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from apexflow.cli.prefect_home import QUIET
from apexflow.models.programs import free_port
from apexflow.runtime.server import Address, running
from tests.flows.crashing import Trials

KILLS, FULL_DISKS, AT_ONCE = 54, 6, 4


def main(first: int = 1, last: int = KILLS + FULL_DISKS) -> None:
    os.environ.update(QUIET)
    address, same, tried = Address(port=free_port()), 0, Counter[str]()
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "prefect"), address, temporary=True):
        trials = Trials(Path(folder), f"{address.url}/api")
        print(f"Unbroken: {trials.calls} calls. Points to choose from: {dict(trials.counts)}", flush=True)
        points = trials.points(KILLS, seed=0)
        points += [point._replace(fault="full disk") for point in trials.points(FULL_DISKS, seed=1)]
        points = points[first - 1 : last]
        outcomes = ThreadPoolExecutor(AT_ONCE).map(trials.break_and_resume, points)
        for point, outcome in zip(points, outcomes, strict=True):
            broke = outcome.status == (-signal.SIGKILL if point.fault == "kill" else 1)
            agrees = outcome.record == trials.record
            same += broke and agrees
            tried[point.fault] += 1
            print(*point, f"broke={broke} same={agrees} repeated={outcome.repeated}", sep=" | ", flush=True)
    print(f"{same} of {tried.total()} broke and then gave the same record: {dict(tried)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
