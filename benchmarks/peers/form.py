"""How much of what an agent loses on tool calls is form? It runs BFCL's training and validation tasks.

APEXFLOW_SHARED=... python -m benchmarks.peers.form FOLDER [--models TOML]
"""

import sys
from collections import Counter
from pathlib import Path

import typer

from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.topology import Node, Topology
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.store.cache import Cache
from benchmarks.peers.counting import Budget
from benchmarks.peers.models import MODELS, models_in
from benchmarks.peers.ours import answering
from benchmarks.peers.sets import TaskSet, load

KINDS = ("Right", "No call can be read", "The call does not fit the tool", "It fits, with wrong values")


def kind(tasks: TaskSet, task: Task, output: str) -> str:
    if tasks.score(task, output) == 1:
        return KINDS[0]
    if not any(call.name for call in calls_in(output)):
        return KINDS[1]
    return KINDS[2] if tasks.domain.contract.for_input(task.input).breach(output) else KINDS[3]


def main(folder: Path, models: Path = MODELS) -> None:
    tasks = load("bfcl", 0)
    rows, bare = [*tasks.domain.train, *tasks.domain.validation], Profile(prompt=tasks.source.prompt)
    graph = Topology(stages=((Node.CODE,), (Node.VERIFY,)), contracts={"bfcl": tasks.domain.contract})
    held = bare.with_value("topology", graph)
    with models_in(models) as opened:
        agent = Budget(opened.agent(), opened.writer(), Cache(folder / "replies"), sys.maxsize).agent
        for name, profile in (("Starting prompt", bare), ("Held to the tool's schema", held)):
            answer = answering(tasks, profile)
            counts = Counter(kind(tasks, task, answer(task, agent)) for task in rows)
            print(f"{name}, {len(rows)} tasks:", *(f"{each}: {counts[each]}" for each in KINDS), sep="\n  ")


if __name__ == "__main__":
    typer.run(main)
