"""How much of what an agent loses on tool calls is form? It runs BFCL's training and validation tasks.

APEXFLOW_SHARED=... python -m benchmarks.peers.form FOLDER [--models TOML]
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import typer

from apexflow.core.examples import Examples
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.topology import Node, Topology
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.models.embedder import pinned
from apexflow.slots.examples.choosing import NEAREST, gather
from apexflow.store.cache import Cache
from benchmarks.intervals import with_interval
from benchmarks.llama_cpp import PORT
from benchmarks.peers.counting import Budget
from benchmarks.peers.models import models_in
from benchmarks.peers.ours import DEFAULTS, answering
from benchmarks.peers.sets import EMBEDDER, TaskSet, load

KINDS = ("Right", "No call can be read", "The call does not fit the tool", "It fits, with wrong values")


def kind(tasks: TaskSet, task: Task, output: str) -> str:
    if tasks.score(task, output) == 1:
        return KINDS[0]
    if not any(call.name for call in calls_in(output)):
        return KINDS[1]
    return KINDS[2] if tasks.domain.contract.for_input(task.input).breach(output) else KINDS[3]


def profiles(tasks: TaskSet, rows: list[Task]) -> dict[str, Profile]:
    """A task is never shown its own example."""

    def near(given: Sequence[Task]) -> Examples:
        pool = gather(given, [], tasks.domain.contract, DEFAULTS.prompt_tokens)
        return Examples(pool=tuple(pool), nearest=NEAREST[0], embedder=pinned(EMBEDDER))

    bare, few, more = Profile(prompt=tasks.source.prompt), near(tasks.domain.train), near(rows)
    graph = Topology(stages=((Node.CODE,), (Node.VERIFY,)), contracts={"bfcl": tasks.domain.contract})
    held = bare.with_value("topology", graph)
    return {
        "Starting prompt": bare,
        "Held to the tool's schema": held,
        f"With {few}": bare.with_value("examples", few),
        f"Held, with {few}": held.with_value("examples", few),
        f"Held, with {more}": held.with_value("examples", more),
    }


def main(folder: Path, models: Path | None = None, port: int = PORT) -> None:
    tasks = load("bfcl", 0)
    rows = [*tasks.domain.train, *tasks.domain.validation]
    answers = {name: answering(tasks, profile) for name, profile in profiles(tasks, rows).items()}
    with models_in(models, port) as opened:
        agent = Budget(opened.agent(), opened.writer(), Cache(folder / "replies"), sys.maxsize).agent
        # Task by task, since a model server can then reuse a prompt that two profiles share.
        found = [{name: kind(tasks, t, answer(t, agent)) for name, answer in answers.items()} for t in rows]
    for name in answers:
        counts = Counter(each[name] for each in found)
        title = f"{name}: {with_interval(counts[KINDS[0]] / len(rows), len(rows))} of {len(rows)} tasks"
        print(title, *(f"{each}: {counts[each]}" for each in KINDS), sep="\n  ")


if __name__ == "__main__":
    typer.run(main)
