"""Runs `apexflow improve` in a process that meets with a fault at a chosen point.

Processes are forked from one that has already imported everything, which saves seconds on each.
"""

import errno
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.runtime.workplace import Workplace, Writer

KINDS = ("before commit", "after commit", "in call", "before cache", "before file", "after file")
PRELOAD = ["apexflow.cli.main", "apexflow.cli.console", "apexflow.flows.tick", "prefect.flow_engine"]
PRELOAD += ["apexflow.report.views", "scipy.stats", "sklearn.feature_extraction.text", "sklearn.cluster"]


class Point(NamedTuple):
    kind: str
    number: int
    fault: str = "kill"


class Outcome(NamedTuple):
    status: int
    said: str
    record: dict
    repeated: int


class Trials:
    def __init__(self, folder, api_url, ticks=2):
        self.folder, self.api_url, self.ticks = folder, api_url, ticks
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload(PRELOAD)
        with Writer() as writer:
            place = self._place("unbroken", writer)
            assert self._improve(place, None) == 0, (place.folder / "printed").read_text()
            self.record, self.calls = place.record(), len(place.calls) + len(writer.requests)
        self.counts = Counter(json.loads((place.folder / "counts.json").read_text()))

    def points(self, count, seed):
        """The kinds take turns, and no point comes twice."""
        draw = random.Random(seed)
        each = [draw.sample(range(1, self.counts[kind] + 1), self.counts[kind]) for kind in KINDS]
        turns = (zip(KINDS, numbers, strict=True) for numbers in itertools.zip_longest(*each))
        return [Point(kind, number) for turn in turns for kind, number in turn if number][:count]

    def break_and_resume(self, point):
        """How the broken run ended, the record after the same command again, and the calls made twice."""
        with Writer() as writer:
            place = self._place("-".join(map(str, point)), writer)
            status = self._improve(place, point)
            said = (place.folder / "printed").read_text()
            for view in ("traces", "attempts", "evaluations", "releases", "health"):
                place.store.sql(f"SELECT * FROM {view}")
            assert self._improve(place, None) == 0, (place.folder / "printed").read_text()
            return Outcome(status, said, place.record(), len(place.calls) + len(writer.requests) - self.calls)

    def _place(self, name, writer):
        return Workplace(self.folder / name.replace(" ", "-"), writer, loop={"ticks": self.ticks})

    def _improve(self, place, point):
        process = self._forks.Process(target=_command, args=(place.folder, self.api_url, point))
        process.start()
        process.join()
        return process.exitcode


def _command(folder, api_url, point):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from apexflow.cli.main import main

    printed = os.open(folder / "printed", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(printed, stream)
    os.chdir(folder)
    sys.argv = ["apexflow", "improve"]
    seen = _plant(folder, point)
    try:
        with temporary_settings({PREFECT_API_URL: api_url}):
            main()
    finally:
        (folder / "counts.json").write_text(json.dumps({kind: next(n) - 1 for kind, n in seen.items()}))


def _plant(folder, point):
    seen, full, replace = defaultdict(lambda: itertools.count(1)), [], os.replace

    def reach(kind):
        if (kind, next(seen[kind])) == (point and point[:2]):
            full.append(True) if point.fault == "full disk" else os.kill(os.getpid(), signal.SIGKILL)

    def replacing(source, target, **options):
        parts = Path(target).parts
        what = "commit" if "journal" in parts else "cache" if "cache" in parts else "file"
        reach(f"before {what}")
        replace(source, target, **options)
        reach(f"after {what}")

    def watch(event, arguments):
        if event != "open" or not str(arguments[0]).startswith(str(folder)):
            return
        if str(arguments[0]).endswith("delay"):  # The agent reads it once it has logged its call.
            reach("in call")
        elif full and "/data/" in str(arguments[0]) and arguments[2] & os.O_CREAT:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    os.replace = replacing
    sys.addaudithook(watch)
    return seen
