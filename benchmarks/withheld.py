"""Which of tau-bench's runs are kept from the writer, once tasks have been drawn from their steps?

APEXFLOW_SHARED=... python -m benchmarks.withheld
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from apexflow import Store
from apexflow.core.settings import read_settings
from apexflow.core.trace import Trace
from apexflow.evaluation.conversations import group_names
from apexflow.evaluation.loading import read_domains, read_holdout

RUNS = 200


def drawn(folder: str) -> Store:
    logs = Path(os.environ["APEXFLOW_SHARED"], "data/traces/tau-bench-airline").resolve()
    program = Path(sys.executable).with_name("apexflow")
    subprocess.run([program, "init", "."], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    mapping = "--map", "messages=traj", "--map", "outcome=reward"
    subprocess.run([program, "ingest", logs, *mapping], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    subprocess.run([program, "tasks", "--from-traces", "--steps"], cwd=folder, check=True)
    return Store(folder)


def print_withheld(store: Store, traces: list[Trace]) -> None:
    settings, scenario = read_settings(store.workspace), {trace.id: trace.task_id for trace in traces}
    (domain,), holdout = read_domains(store, settings), read_holdout(store, settings)
    split_of = {scenario[task.from_trace]: split for split, tasks in domain.splits() for task in tasks}
    kept = defaultdict(list)
    for trace in traces:
        kept[split_of.get(trace.task_id, "no good run")].append(holdout.touches(trace))
    for split, each in kept.items():
        print(f"Scenarios of {split}: {sum(each)} of {len(each)} runs are kept from the writer.")


def print_groups(good: list[Trace]) -> None:
    names, found = group_names([run.model_copy(update={"task_id": None}) for run in good]), defaultdict(list)
    for run in good:
        found[run.task_id].append(names[run.id])
    whole = [len(set(each)) == 1 for each in found.values() if each[1:]]
    print(f"With no task ids, {sum(whole)} of {len(whole)} scenarios with several good runs form one group.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        runs = (workspace := drawn(scratch)).traces.sample(RUNS)
        print_withheld(workspace, runs)
        print_groups([run for run in runs if run.outcome])
