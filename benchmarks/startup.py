"""What production pays: to start, beside `import prefect`, and for each request, with 1,000 examples.

python -m benchmarks.startup TASKS.jsonl... [--rounds N] [--embedder hf:OWNER/NAME]

The files give the examples. Each process is timed in turn with the others.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from statistics import median, quantiles

from apexflow import Store
from apexflow.core.examples import Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.records import Cause, Move, Origin, Release
from apexflow.core.state import Events
from apexflow.core.values import input_hash
from apexflow.models.embedder import pinned
from apexflow.releases.client import load

POOL, NEAREST, REQUESTS, ANSWERS = 1000, 6, 200, 20
LONG = 12
"""Inputs joined to make one long one."""


def workspace(folder: Path, texts: list[str], embedder: str = "") -> Path:
    pool = [
        Example(
            input=text,
            output=f"answer {n % ANSWERS}",
            source=Source(trace=str(n), input_hash=input_hash(text)),
        )
        for n, text in enumerate(texts)
    ]
    store = Store(folder)
    examples = Examples(pool=tuple(pool), nearest=NEAREST, embedder=embedder, by_answer=bool(embedder))
    key = store.keep(Profile(prompt="Route the message.", examples=examples))
    release = Release(number=0, profile=key, origin=Origin.BASELINE, agent="")
    move = Move(release=0, profile=key, cause=Cause.BASELINE, time=datetime.now(UTC))
    with store.writing():
        store.commit(Events(release=release, move=move))
    return folder


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    """Of CPU time, a child process's included. Unlike the clock's, it holds on a busy machine."""
    start = _cpu_time()
    work(*arguments, **options)
    return _cpu_time() - start


def _cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def starts(folder: Path, rounds: int) -> None:
    python = [sys.executable, "-c"]
    commands = {
        "`import prefect`": [*python, "import prefect"],
        "`apexflow --help`": [str(Path(sys.executable).with_name("apexflow")), "--help"],
        "`from apexflow import load`": [*python, "from apexflow import load"],
        "The same, then `load` and one `render`": [
            *python,
            f"from apexflow import load; load({str(folder)!r}).render('hello')",
        ],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # The first round is there to cache the bytecode.
    for _ in range(rounds + 1):
        for name, command in commands.items():
            times[name].append(seconds(subprocess.run, command, check=True, capture_output=True, env=env))
    prefect = times["`import prefect`"][1:]
    print("| A new process | Median | Share of `import prefect` | Least and most |\n|---|---|---|---|")
    for name, (_, *taken) in times.items():
        shares = [ours / theirs for ours, theirs in zip(taken, prefect, strict=True)]
        spread = f"{min(shares):.2f} to {max(shares):.2f}"
        print(f"| {name} | {median(taken):.2f} s | {median(shares):.2f} | {spread} |")


def requests(folder: Path, inputs: list[str], way: str) -> None:
    """The first `load` is timed, since a later one finds the examples' vectors in memory."""
    loading, live = seconds(load, folder), load(folder)
    renders = [seconds(live.render, text) for text in inputs]
    served = ({"task": {"input": text}, "release": 0} for text in inputs)
    records = [seconds(live.record, request, "an answer", outcome=1) for request in served]
    cells = (
        f"{1000 * median(each):.1f} ms ({1000 * quantiles(each, n=100)[98]:.1f})"
        for each in (renders, records)
    )
    words = median(len(text.split()) for text in inputs)
    print(f"| {way} | {words:.0f} | {1000 * loading:.0f} ms | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--embedder", default="")
    given = parser.parse_args()
    rows = (
        json.loads(line) for path in given.tasks for line in path.read_text(encoding="utf-8").splitlines()
    )
    short = sorted({row["input"] for row in rows}, key=input_hash)
    if len(short) < POOL + REQUESTS:
        parser.error(f"give {POOL + REQUESTS} different inputs or more")
    long = [" ".join(short[(n + step * 101) % len(short)] for step in range(LONG)) for n in range(len(short))]
    with tempfile.TemporaryDirectory() as scratch:
        starts(workspace(Path(scratch, "start"), short[:POOL]), given.rounds)
        print("\n| Nearest by | Words in an input | `load` | `render` | `record` |\n|---|---|---|---|---|")
        embedders = dict.fromkeys(("", given.embedder and pinned(given.embedder)))
        for n, (embedder, texts) in enumerate(product(embedders, (short, long))):
            folder = workspace(Path(scratch, str(n)), texts[:POOL], embedder)
            requests(folder, texts[POOL : POOL + REQUESTS], "Meaning" if embedder else "Words")


if __name__ == "__main__":
    main()
