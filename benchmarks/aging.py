"""A workspace after a year on a schedule, beside one that got the same logs at once. A simulation.

python -m benchmarks.aging FOLDER [--days 365] [--every-ingest]
python -m benchmarks.aging FOLDER --old-files 3000

A run that is stopped goes on from the last night that FOLDER holds.
"""

import argparse
import json
import random
import subprocess
import sys
import time
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from apexflow import Store, self_improve
from apexflow.core.trace import Logged, Trace
from apexflow.loop.intake import take_in
from apexflow.store import trace_files
from apexflow.store.calls import Call
from apexflow.store.parts import write_groups

INGESTS_A_DAY, RUNS_AN_INGEST, TASKS, REPEATS = 96, 2, 150, 3
START = datetime(2024, 1, 1, tzinfo=UTC)
WORDS = ["parcel", "refund", "late", "card", "address", "invoice", "broken", "order", "account", "return"]
SETTINGS = """
[agent]
run = "benchmarks.aging:agent"
[loop]
slots = ["rules"]
ticks = 1
"""
# A process of its own, which also adds up the time that it spends importing.
MEASURED = """
import builtins, json, re, sys, time
load, depth, importing = builtins.__import__, 0, 0.0
def timed(*given, **named):
    global depth, importing
    depth, began = depth + 1, time.process_time()
    try:
        return load(*given, **named)
    finally:
        depth -= 1
        importing += 0 if depth else time.process_time() - began
builtins.__import__ = timed
if sys.argv[1] == "tick":
    from benchmarks.aging import tick
    tick(".")
elif sys.argv[1] == "load":
    from apexflow.releases.client import load as live
    live(".").render("Where is my parcel?")
else:
    from apexflow.cli.main import app
    app(standalone_mode=False)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
print(json.dumps([time.process_time(), time.process_time() - importing, peak]))
"""


def agent(request: dict[str, Any]) -> dict[str, str]:
    """Each rule that says GOOD puts a further 18% of the tasks right."""
    skill = 15 + 18 * min(request["system_prompt"].count("GOOD"), 4)
    is_right = zlib.crc32(request["task"]["id"].encode()) % 100 < skill
    return {"output": "right" if is_right else "wrong"}


def tick(folder: str | Path) -> None:
    """A new rule each night. One in 90 helps."""
    number = Store(folder).state().ticks + 1
    rule = f"Be {'GOOD' if number % 90 == 45 else 'careful'} in way {number}."
    assert self_improve(folder, propose=lambda request: [rule]).ticks


def run_at(quarter: int, at: int) -> dict[str, str | int]:
    draw = random.Random(f"{quarter} {at}")
    return {
        "id": f"run-{quarter}-{at}",
        "timestamp": (START + timedelta(minutes=15 * quarter)).isoformat(),
        "task": " ".join(draw.choices(WORDS, k=15)),
        "output": " ".join(draw.choices(WORDS, k=40)),
        "outcome": int(draw.random() < 0.8),
    }


def log_of(folder: Path, quarters: Iterable[int]) -> Path:
    lines = (json.dumps(run_at(quarter, at)) + "\n" for quarter in quarters for at in range(RUNS_AN_INGEST))
    (path := folder / "log.jsonl").write_text("".join(lines))
    return path


def workspace(folder: Path) -> Store:
    folder.mkdir(parents=True, exist_ok=True)
    tasks = (
        {"id": f"t{n}", "input": f"question number {n}, please", "expected": "right"} for n in range(TASKS)
    )
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    (folder / "prompt.md").write_text("You answer questions.\n")
    (folder / "apexflow.toml").write_text(SETTINGS)
    return Store(folder)


def age(store: Store, days: int, every_ingest: bool) -> None:
    for day in range(store.state().ticks, days):
        quarters = range(day * INGESTS_A_DAY, (day + 1) * INGESTS_A_DAY)
        is_last = day == days - 1
        for some in [[each] for each in quarters] if every_ingest or is_last else [quarters]:
            take_in(store, [log_of(store.workspace, some)], {})
        if is_last:
            log_calls(store)
        tick(store.workspace)


def log_calls(store: Store) -> None:
    """As if each run had been a model's call. It comes last, since packing goes by today's date."""
    took = {"input_tokens": 900, "output_tokens": 60, "reasoning_tokens": 0, "estimated": False}
    for each in store.ticks():
        for n in range(each.cost):
            when, seconds = START + timedelta(days=each.number, seconds=1.37 * n), round(random.random(), 4)
            who = {"stage": f"{each.working} evolve", "role": "agent", "model": "simulated"}
            store.calls.add(Call(time=when, ending="answered", seconds=seconds, **who, **took))


def measure(folder: Path, *command: str) -> list[float]:
    """Processor seconds, those without imports, and the peak of memory in MB."""
    root = str(Path(__file__).parents[1])
    script = f"import sys; sys.path.append({root!r})\n{MEASURED}"
    ran = subprocess.run([sys.executable, "-c", script, *command], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def measure_ingest(folder: Path) -> list[float]:
    return measure(folder, "ingest", log_of(folder, [100_000 + time.time_ns() % 1_000_000]).name)


def row(name: str, old: list[float], new: list[float]) -> None:
    cells = (
        f"{a / b:.2f} ({a:.{digits}f} to {b:.{digits}f} {unit})"
        for a, b, digits, unit in zip(old, new, (2, 2, 0), ("s", "s", "MB"), strict=True)
    )
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def year(folder: Path, days: int, every_ingest: bool) -> None:
    age(aged := workspace(folder / "aged"), days, every_ingest)
    if (fresh := workspace(folder / "fresh")).is_empty:
        take_in(fresh, [log_of(fresh.workspace, range(days * INGESTS_A_DAY))], {})
        tick(fresh.workspace)
    for store in (aged, fresh):
        state = store.state()
        print(
            f"{store.workspace.name}: {store.traces.count()}, {state.ticks} ticks, {state.releases} releases"
        )
    for part in sorted(path for path in aged.folder.iterdir() if path.is_dir()):
        sizes = [path.stat().st_blocks * 512 for path in part.rglob("*") if path.is_file()]
        print(f"{part.name}: {len(sizes):,} files, {sum(sizes) / 1e6:.1f} MB")
    for name in ("ingest", "status", "report", "load", "tick"):
        runs = [
            measure_ingest(store.workspace) if name == "ingest" else measure(store.workspace, name)
            for _ in range(REPEATS)
            for store in (aged, fresh)
        ]
        row(name, *([*map(median, zip(*runs[side::2], strict=True))] for side in (0, 1)))


def old_files(folder: Path, count: int) -> None:
    """A file for each ingest and no listing, as the released versions left them."""
    old, fresh = workspace(folder / "old"), workspace(folder / "at-once")
    take_in(fresh, [log_of(fresh.workspace, range(count))], {})
    for quarter in range(count):
        traces = (Trace(**run_at(quarter, at), input_hash=f"{quarter} {at}") for at in range(RUNS_AN_INGEST))
        serials = range(quarter * RUNS_AN_INGEST, (quarter + 1) * RUNS_AN_INGEST)
        rows = (
            trace_files.row_of(Logged(t, n, n, True, None), n) for t, n in zip(traces, serials, strict=True)
        )
        path = old.traces.folder / f"{quarter + 1:08}-{quarter:012x}.parquet"
        write_groups(path, trace_files.in_groups(rows), trace_files.SCHEMA)
    for name in ("the first ingest", "the second ingest"):
        row(name, measure_ingest(old.workspace), measure_ingest(fresh.workspace))
    assert old.traces.count().traces == fresh.traces.count().traces


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--every-ingest", action="store_true", help="on every day, not only on the last")
    parser.add_argument("--old-files", type=int)
    given = parser.parse_args()
    if given.old_files:
        old_files(given.folder.resolve(), given.old_files)
    else:
        year(given.folder.resolve(), given.days, given.every_ingest)
