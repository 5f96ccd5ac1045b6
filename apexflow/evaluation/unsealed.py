"""Takes the exam's tasks out of a file that the owner wants to run and read."""

from collections.abc import Sequence
from dataclasses import replace

from apexflow.core.render import input_turns
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, input_hash
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.splits import split_domains
from apexflow.files.transcript import steps_of


def without_exam(given: Domain, own: Sequence[Sequence[Sequence[Task]]]) -> Domain:
    """A file's tasks, less those that are, resemble or share a group with one of the exam's.

    `own` are the workspace's three splits, by domain. The tasks come back split, with none in the exam.
    """
    exam = Holdout([([*train, *validation], (), sealed) for train, validation, sealed in own])
    groups = {task.unit for *_, sealed in own for task in sealed}
    known = {task.hash: (at, task) for splits in own for at, tasks in enumerate(splits) for task in tasks}
    stock = {task.text for _, task in known.values() if task.unit not in groups}
    train: list[Task] = []
    validation: list[Task] = []
    for at, tasks in enumerate(split_domains({given.name: [given.train]}, None)[given.name].tasks.values()):
        for task in tasks:
            place, same = known.get(task.hash, (at, None))
            if same and same.unit not in groups:
                as_own = {"group": same.group, "copy_of": same.copy_of}
                (validation if place else train).append(task.model_copy(update=as_own))
            elif not (same or task.unit in groups or _touches(exam, task, task.text in stock)):
                (validation if place else train).append(task)
    return replace(given, train=train, validation=validation)


def _touches(exam: Holdout, task: Task, is_stock: bool) -> bool:
    """Not by its id, since another file may number its tasks alike. Where its input is a stock one, which
    tasks outside the exam have too, only its variables tell."""
    values = "\n".join(map(as_text, task.variables.values()))
    text, chat = (values, []) if is_stock else (task.text, steps_of(input_turns(task.input)))
    trace = Trace(
        id=task.from_trace or "", task=text, input_hash=input_hash(text), actions=values, messages=tuple(chat)
    )
    return not exam.hashes.isdisjoint(task.logged_as) or exam.touches(trace)
