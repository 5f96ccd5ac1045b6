"""`improve` on CLINC's banking intents with a real model, scored on test rows that the loop never had.

    APEXFLOW_SHARED=... python -m benchmarks.banking WORKSPACE

Run it again to go on after an interruption.
"""

import json
import os
import sys
from pathlib import Path

from apexflow import Store, self_improve
from apexflow.cli.console import show, working
from apexflow.models.shelf import Shelf
from apexflow.releases.measure import measure
from apexflow.report.ticks import run_page
from apexflow.settings import read_settings
from apexflow.trust.pairs import gain_of, pair

SETTINGS = """\
[model]
name = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
context = 4096

[loop]
slots = ["harness", "principles", "examples", "topology"]
budget = 480
"""


def lay_out(store: Store) -> None:
    source = Path(os.environ["APEXFLOW_SHARED"], "data/tasks/clinc150/banking.jsonl")
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    labels = ", ".join(sorted({row["expected"] for row in rows}))
    files = {
        "apexflow.toml": SETTINGS,
        "prompt.md": f"Classify the bank customer's message as one of: {labels}.\n"
        "Reply with the label only.\n",
        "tasks.jsonl": "".join(json.dumps(row) + "\n" for row in rows if not row["id"].startswith("test-")),
        "test.jsonl": "".join(json.dumps(row) + "\n" for row in rows if row["id"].startswith("test-")),
    }
    store.workspace.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (store.workspace / name).write_text(text)


def main(workspace: str) -> None:
    lay_out(store := Store(workspace))
    settings = read_settings(store.workspace)
    with working(), Shelf(settings) as shelf:
        shelf.agent()
        if store.journal.state().ticks < settings.loop.ticks:
            show(run_page(store, self_improve(store)))
        (before, old), (after, new) = (measure(store, store.workspace / "test.jsonl", n) for n in (0, "live"))
    print(f"Release 0: {before}\nRelease {after.release}: {after}")
    print("Gain:", gain_of([pair([a.score], [b.score]) for a, b in zip(old, new, strict=True)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
