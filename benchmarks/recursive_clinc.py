"""One recursive run on a real model, over CLINC150's banking and travel intents.

    APEXFLOW_SHARED=... python -m benchmarks.recursive_clinc WORKSPACE [MINUTES]

It stops after MINUTES, and the same command goes on. Once the run has ended, it scores the owner's prompt and
the live release on `test-` rows, which the loop never saw.
"""

import json
import os
import random
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from apexflow import SelfImproveConfig, Store, recursive_self_improve
from apexflow.core.errors import LimitReached
from apexflow.core.records import Gain
from apexflow.core.stats.pairs import gain_of, pair
from apexflow.evaluation.task_file import to_task
from apexflow.report.markdown import to_markdown
from apexflow.report.ticks import budget_table, numbers_page, policy_page, tick_page
from apexflow.runtime.opening import prepare_run
from apexflow.tuning.replay import replays

DOMAINS = ("banking", "travel")
FOR_EACH_INTENT = {"train": 5, "validation": 3, "exam": 4}
TESTS_FOR_EACH_INTENT = 2
OUTER_ROUNDS = 2
SETTINGS = """\
[model]
name = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
context = 4096

[loop]
slots = ["examples", "topology", "harness", "selection", "task_sampler"]
ticks = 5
top_k = 1
budget = 320

[rings]
sample = 10
"""


def by_intent(domain: str, *, test: bool) -> dict[str, list[dict[str, Any]]]:
    path = Path(os.environ["APEXFLOW_SHARED"]) / "data" / "tasks" / "clinc150" / f"{domain}.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    random.Random(0).shuffle(rows)
    found = defaultdict(list)
    for row in rows:
        if row["id"].startswith("test-") == test:
            found[row["expected"]].append(row)
    return found


def make_workspace(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    settings, intents = SETTINGS, []
    for domain in DOMAINS:
        rows = by_intent(domain, test=False)
        intents += sorted(rows)
        settings += f"\n[domains.{domain}]\n"
        for split, count in FOR_EACH_INTENT.items():
            taken = [own.pop() for own in rows.values() for _ in range(count)]
            (folder / f"{domain}-{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in taken))
            settings += f'{split} = "{domain}-{split}.jsonl"\n'
    prompt = f"Name the intent of the customer's message. Reply with one of these only: {', '.join(intents)}."
    (folder / "prompt.md").write_text(prompt + "\n")
    (folder / "apexflow.toml").write_text(settings)


def gain_on_test_rows(store: Store, config: SelfImproveConfig) -> Gain | None:
    tasks = [
        to_task(row, row["id"], domain)
        for domain in DOMAINS
        for own in by_intent(domain, test=True).values()
        for row in own[:TESTS_FOR_EACH_INTENT]
    ]
    with (
        prepare_run(store, config, searches=False) as run,
        run.runner.evaluator(0, "test", "test", 10**6) as evaluator,
    ):
        before, after = (
            evaluator.run(store.profile(store.release(n).profile), tasks, 0) for n in (0, "live")
        )
    return gain_of([pair([old.score], [new.score]) for old, new in zip(before, after, strict=True)])


def main(folder: str, minutes: str | None = None) -> None:
    store, config = Store(folder), SelfImproveConfig(max_minutes=minutes)
    if not store.folder.exists():
        make_workspace(store.workspace)
    if not ((recursion := store.state().recursion) and recursion.finished):
        recursive_self_improve(store, config, outer_rounds=OUTER_ROUNDS)
    if not ((recursion := store.state().recursion) and recursion.finished):
        sys.exit(f"It has run {store.state().ticks} ticks so far. Run it again to go on.")
    ticks = list(store.ticks())[::-1]
    page = [block for tick in ticks for block in (*tick_page(tick), budget_table(tick))]
    print(to_markdown([*page, *numbers_page(ticks[-1].numbers), *policy_page(recursion.rounds)]))
    print(f"{sum(tick.cost for tick in ticks)} calls; {len(replays(store))} searches could be replayed.")
    try:
        gain = gain_on_test_rows(store, config)
    except LimitReached as stopped:
        sys.exit(str(stopped))
    print(f"On test rows: {gain.before:.2f} to {gain.after:.2f}, {gain}.")


if __name__ == "__main__":
    main(*sys.argv[1:3])
