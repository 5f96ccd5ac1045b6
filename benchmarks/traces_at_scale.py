"""Ingest, a cycle and the choice of its traces, over made-up logs of 100,000 and a million runs of 1 KB.

    python -m benchmarks.traces_at_scale FOLDER

Each stage is a process of its own, and is skipped if FOLDER holds its result. The cycle is a simulation:
its steps are the product's own, without Prefect, and its writer is scripted.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Records = list[dict[Hashable, Any]]
SIZES = (100_000, 1_000_000)
TOOLS = ("get_order", "search_docs", "refund_order", "update_address", "cancel_order", "send_receipt")
ERRORS = ("order not found", "payment declined", "the request timed out", "permission denied")
START = datetime(2025, 1, 1, tzinfo=UTC)
REPEATS = 3


def write_log(path: Path, size: int) -> None:
    """A fifth fail, a fifth have no outcome, a tenth are automated, and a tenth hold an email address."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghilmnoprstu", k=draw.randint(2, 8))) for _ in range(5000)]

    def prose(length: int) -> str:
        return " ".join(draw.choices(words, k=length))

    with path.open("w") as file:
        for number in range(size):
            failed, tool = draw.random() < 0.2, draw.choice(TOOLS)
            seen = f"Error: {draw.choice(ERRORS)}" if failed else prose(5)
            asked = f"{prose(20)} {'ann@example.com' * (draw.random() < 0.1)}"
            run = {
                "id": f"run-{number}",
                "timestamp": (START + timedelta(seconds=20 * number)).isoformat(),
                "task": f"check node {number}" if draw.random() < 0.1 else asked,
                "actions": [f"assistant: {prose(60)}", f"call {tool}({number})", f"result {tool}: {seen}"],
                "output": prose(50),
                "outcome": None if draw.random() < 0.2 else int(not failed),
            }
            file.write(json.dumps(run) + "\n")


def ingest(folder: Path) -> None:
    from apexflow.cli.main import app

    os.chdir(folder)
    app(["ingest", "log.jsonl"])


def cycle(folder: Path) -> None:
    from apexflow import Store
    from apexflow.core.evidence import Method
    from apexflow.core.settings import read_settings
    from apexflow.core.texts import Texts
    from apexflow.evaluation.holdout import Holdout
    from apexflow.loop import cycle as steps
    from apexflow.loop.steps import Steps
    from tests.slots.scripted import Writer

    rule = {"pattern": "A refund failed.", "cause": "Haste.", "rule": "Never refund an order unchecked."}
    writer = Writer({"rules": [rule], "principles": ["Always check the order before you change it."]})
    opened = steps.Cycle(
        Store(folder), read_settings(folder), Texts("Help."), Method.DEFAULT, Holdout([]), writer
    )
    report = steps.run_cycle(opened, Steps())
    print(f"{report.traces:,} traces, {len(report.modes)} modes, {len(writer.prompts)} calls")


def choose(folder: Path) -> None:
    """All that the cycle reads: failures, good runs of the same tasks, successes and examples."""
    from apexflow import Store
    from apexflow.core.trace import Trace
    from apexflow.store.selection import TracePool

    def chosen() -> tuple[list[Trace], ...]:
        pool = TracePool(table := Store(folder).traces, table.pin())
        failures = pool.failures(200, 0)
        return failures, pool.good_runs(failures), pool.successes(100, 0), pool.answered(200, 0)

    _time_inside(folder / "choose.inner", chosen)


def pandas(folder: Path) -> None:
    """The same four choices, by the same order of merit, from the stored file loaded whole."""
    import pandas as pd

    def varied(frame: pd.DataFrame, merit: pd.Series, limit: int) -> Records:
        ranked = frame.assign(merit=merit).sample(frac=1, random_state=0)
        ranked = ranked.sort_values("merit", ascending=False, kind="stable").groupby("input_hash").head(2)
        first = ranked.groupby("form").cumcount().sort_values(kind="stable").index[:limit]
        return runs_at(first)

    def runs_at(index: pd.Index) -> Records:
        return loaded[0].loc[index].to_dict("records")

    def chosen() -> tuple[Records, ...]:
        loaded[:] = [pd.read_parquet(next((folder / "data/traces").glob("0*.parquet")))]
        runs = loaded[0][
            ["input_hash", "timestamp", "outcome", "inferred_outcome", "form", "quality", "answer"]
        ]
        failed, good = runs.outcome.fillna(runs.inferred_outcome) < 0.5, runs.outcome >= 0.5
        failures = varied(runs[failed], runs.timestamp.dt.floor("7D"), 200)
        beside = runs[good & runs.input_hash.isin([run["input_hash"] for run in failures])]
        successes = varied(runs[~failed], 100 * runs.outcome.fillna(0) + runs.quality, 100)
        answered = runs[(runs.answer == 2) | good].drop_duplicates("input_hash").sample(200, random_state=0)
        return failures, runs_at(beside.index), successes, runs_at(answered.index)

    loaded = []
    _time_inside(folder / "pandas.inner", chosen, loaded.clear)


def _time_inside(
    path: Path, work: Callable[[], Sequence[object]], reset: Callable[[], None] = lambda: None
) -> None:
    """The best of a few, without the imports."""
    times = []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        assert work()[0]
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
        reset()
    path.write_text(json.dumps(dict(zip(("wall", "cpu"), map(min, zip(*times, strict=True)), strict=True))))


def measure(stage: str, folder: Path) -> dict[str, float]:
    if not (path := folder / f"{stage}.json").exists():
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", __spec__.name, folder, stage])
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, f"{stage} failed"
        found = {"wall": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime}
        inner = json.loads(inner.read_text()) if (inner := path.with_suffix(".inner")).exists() else {}
        path.write_text(json.dumps(found | inner | {"mb": usage.ru_maxrss * 1024 / 1e6}))
    return json.loads(path.read_text())


def lay_out(folder: Path, size: int) -> Path:
    if not (folder / "apexflow.toml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_log(folder / "log.jsonl", size)
        (folder / "apexflow.toml").write_text("")
    return folder


def main(root: Path) -> None:
    small, large = (lay_out(root / str(size), size) for size in SIZES)
    runs = [(stage, folder) for folder in (small, large) for stage in ("ingest", "cycle")]
    found = {run: measure(*run) for run in (*runs, ("choose", large), ("pandas", large))}
    for (stage, folder), each in found.items():
        print(f"{stage} {folder.name}: {each['wall']:6.1f} s, {each['cpu']:6.1f} CPU s, {each['mb']:5.0f} MB")
    for clock in ("wall", "cpu"):
        few, many = (found["ingest", each][clock] + found["cycle", each][clock] for each in (small, large))
        lead = found["pandas", large][clock] / found["choose", large][clock]
        print(f"{clock}: a million take {many / few:.1f} times as long; choosing is {lead:.1f} times as fast")


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (ingest, cycle, choose, pandas)}
    (stages[sys.argv[2]] if sys.argv[2:] else main)(Path(sys.argv[1]).resolve())
