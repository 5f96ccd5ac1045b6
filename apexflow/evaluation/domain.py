"""A named set of tasks with its scorer, cut into three splits that share nothing."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.task import Task
from apexflow.evaluation.scorers.scorer import Scorer

Unit = tuple[Task, ...]
"""Tasks that count as one observation: a group, or a task alone."""
MOST_OF_A_GROUP = 5


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    EXAM = "exam"


FEWEST = {Split.TRAIN: 4, Split.VALIDATION: 4, Split.EXAM: 10}
"""Below these, not even a change that wins on every task could be adopted and released."""
SHARE = {Split.TRAIN: 0.3, Split.VALIDATION: 0.2, Split.EXAM: 0.5}


@dataclass(frozen=True)
class Domain:
    name: str
    scorer: Scorer
    train: Sequence[Task]
    validation: Sequence[Task]
    exam: Sequence[Task]
    contract: Contract | None = None
    audit: Scorer | None = None
    must_pass: Sequence[Task] = ()

    def splits(self) -> Iterator[tuple[Split, Sequence[Task]]]:
        return zip(Split, (self.train, self.validation, self.exam), strict=True)


def retire(domain: Domain, retired: Collection[str]) -> Domain:
    """Exam tasks that were used up join validation."""
    moved = [task for task in domain.exam if task.unit in retired]
    kept = [task for task in domain.exam if task.unit not in retired]
    return replace(domain, validation=[*domain.validation, *moved], exam=kept)


def split_of(task: Task) -> Split:
    """Depends on the task alone, so adding tasks never moves one."""
    position = int(task.unit[:8], 16) / 16**8
    if position < SHARE[Split.TRAIN]:
        return Split.TRAIN
    return Split.VALIDATION if position < 1 - SHARE[Split.EXAM] else Split.EXAM


def split_tasks(tasks: Sequence[Task]) -> list[list[Task]]:
    return [[task for task in tasks if split_of(task) is split] for split in Split]


def units(tasks: Iterable[Task], seed: int) -> list[Unit]:
    """The tasks as independent units, in an order drawn from the seed. Of a large group, a sample."""
    shuffled = list(tasks)
    draw = random.Random(seed)
    draw.shuffle(shuffled)
    grouped: dict[str, list[Task]] = defaultdict(list)
    for task in shuffled:
        grouped[task.unit].append(task)
    order = sorted(grouped)
    draw.shuffle(order)
    return [tuple(grouped[key][:MOST_OF_A_GROUP]) for key in order]


def check_sizes(domain: Domain) -> None:
    for split, tasks in domain.splits():
        count = len({task.unit for task in tasks})
        if count < FEWEST[split] and (tasks or split is not Split.EXAM):
            raise too_few(domain.name, split, count)


def too_few(domain: str, split: Split, count: int) -> InputError:
    return InputError(
        f"Domain {domain!r} has too few tasks: its {split} split has {count} independent ones, and needs at "
        f"least {FEWEST[split]}. Add tasks: 50 in all can prove only a very large gain, "
        "and 600 about 15 points."
    )


def check_isolation(domains: Sequence[Domain]) -> None:
    """No input or group is in two splits, across domains too. Ids are a domain's own."""
    seen: dict[tuple[str, ...], tuple[Split, Task]] = {}
    for domain in domains:
        for split, tasks in domain.splits():
            for task in tasks:
                for key in (("input", task.hash), ("group", task.unit), ("id", domain.name, task.id)):
                    other_split, other = seen.setdefault(key, (split, task))
                    if other_split is not split:
                        raise InputError(
                            f"The splits overlap: task {other.id!r} ({other.domain}, {other_split}) and task "
                            f"{task.id!r} ({domain.name}, {split}) share their {key[0]}. "
                            "Keep it in one split."
                        )
