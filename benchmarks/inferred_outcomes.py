"""How well inferred failures match the recorded ones, on public traces whose outcomes are hidden.

APEXFLOW_SHARED=... python -m benchmarks.inferred_outcomes
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from apexflow import Store
from apexflow.core.settings.traces import TraceSettings
from apexflow.ingest.ingest import ingest
from benchmarks.intervals import with_interval

if TYPE_CHECKING:
    import pandas as pd

LOGS = {
    "tau-bench airline": ("tau-bench-airline/*.json", "reward"),
    "InterCode bash": ("intercode/ic_bash*.json", "summary.max_reward"),
    "InterCode SQL": ("intercode/ic_sql*.json", "summary.max_reward"),
}
KEYWORDS = "'(?i)error|fail|wrong|mistake'"
RULES = {
    "inferred": "inferred_outcome < 0.5",
    "the paper's keywords, in steps and output": f"regexp_matches(concat(actions, output), {KEYWORDS})",
    "all failed": "true",
}


def stored(pattern: str, outcome: str, columns: str) -> "pd.DataFrame":
    with TemporaryDirectory() as folder:
        store, logs = Store(folder), Path(os.environ["APEXFLOW_SHARED"], "data/traces", pattern)
        ingest(store.traces, [logs], {"outcome": outcome}, scoring=TraceSettings(pass_at=1))
        return store.sql(f"SELECT id, {columns} FROM traces").set_index("id")


def main() -> None:
    print("| Traces | Failed | Rule | Flagged | Precision | Recall |\n|---|---|---|---|---|---|")
    for name, (pattern, outcome) in LOGS.items():
        failed = stored(pattern, outcome, "outcome").outcome < 0.5
        guesses = stored(
            pattern, "", ", ".join(f'({test}) IS TRUE AS "{rule}"' for rule, test in RULES.items())
        )
        assert set(guesses.index) == set(failed.index)
        for rule, flagged in guesses.items():
            right = (flagged & failed).sum()
            precision = with_interval(right / flagged.sum(), flagged.sum()) if flagged.any() else "none"
            print(
                f"| {name} | {failed.sum()} of {len(failed):,} | {rule} | {flagged.sum():,} | {precision} "
                f"| {with_interval(right / failed.sum(), failed.sum())} |"
            )


if __name__ == "__main__":
    main()
