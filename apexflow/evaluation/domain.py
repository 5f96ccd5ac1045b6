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
    notes: Sequence[str] = ()
    """What the owner should know of how it was split."""
    warnings: Sequence[str] = ()
    """Of tasks that are out of date."""
    outdated: Sequence[Task] = ()
    """Validation and exam tasks that are left out. They stay sealed, since they may come back."""

    def __post_init__(self) -> None:
        """Its scorers are told the labels that its answers choose among."""
        labels = self.contract.choices if self.contract else ()
        object.__setattr__(self, "scorer", self.scorer.knowing(labels, self.train))
        object.__setattr__(self, "audit", self.audit and self.audit.knowing(labels, self.train))

    @property
    def tasks(self) -> list[Task]:
        return [*self.train, *self.validation, *self.exam, *self.must_pass]

    @property
    def for_holdout(self) -> tuple[Sequence[Task], ...]:
        return self.train, self.validation, [*self.exam, *self.outdated]

    def splits(self) -> Iterator[tuple[Split, Sequence[Task]]]:
        return zip(Split, (self.train, self.validation, self.exam), strict=True)


def retire(domain: Domain, retired: Collection[str]) -> Domain:
    """Exam tasks that were used up join validation, each with its whole unit."""
    if not (used := units_named(domain.exam, retired)):
        return domain
    moved, kept = ([task for task in domain.exam if (task.unit in used) is gone] for gone in (True, False))
    return replace(domain, validation=[*domain.validation, *moved], exam=kept)


def units_named(tasks: Iterable[Task], hashes: Collection[str]) -> set[str]:
    """Older records name units, and newer ones tasks, which stay the same when the groups change."""
    return (
        {task.unit for task in tasks if task.identity in hashes or task.unit in hashes} if hashes else set()
    )


def split_of(task: Task) -> Split:
    """Where a task goes that has been in no split before."""
    position = int(task.unit[:8], 16) / 16**8
    if position < SHARE[Split.TRAIN]:
        return Split.TRAIN
    return Split.VALIDATION if position < 1 - SHARE[Split.EXAM] else Split.EXAM


def by_unit(tasks: Iterable[Task]) -> dict[str, Unit]:
    grouped: dict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        grouped[task.unit].append(task)
    return {key: tuple(unit) for key, unit in grouped.items()}


def units(tasks: Iterable[Task], seed: int) -> list[Unit]:
    """The tasks as independent units, in an order drawn from the seed. Of a large group, a sample."""
    shuffled = list(tasks)
    draw = random.Random(seed)
    draw.shuffle(shuffled)
    grouped = by_unit(shuffled)
    order = sorted(grouped)
    draw.shuffle(order)
    return [grouped[key][:MOST_OF_A_GROUP] for key in order]


def without_copies(tasks: Iterable[Task]) -> list[Task]:
    """One of each set of near-copies, so that no task is answered by an example that is its copy."""
    return list({task.copy_of or task.hash: task for task in tasks}.values())


def check_sizes(domain: Domain, needs_exam: bool) -> None:
    for split, tasks in domain.splits():
        count = len({task.unit for task in tasks})
        if count < FEWEST[split] and (tasks or needs_exam or split is not Split.EXAM):
            raise too_few(domain, split, count)


def too_few(domain: Domain, split: Split, count: int) -> InputError:
    problem = (
        f"Domain {domain.name!r} has too few tasks: its {split} split has {count} independent ones, "
        f"and needs at least {FEWEST[split]}. "
        "Add tasks: 100 in all can prove only a large gain, and 600 about 10 points."
    )
    return InputError(" ".join([problem, *domain.warnings, *domain.notes]))


def check_isolation(placed: Iterable[tuple[Task, Split]]) -> None:
    """No input or group is given in two splits, across domains too. Ids are a domain's own."""
    seen: dict[tuple[str, ...], tuple[Split, Task]] = {}
    for task, split in placed:
        for key in (("input", task.hash), ("group", task.unit), ("id", task.domain, task.id)):
            other_split, other = seen.setdefault(key, (split, task))
            if other_split is not split:
                raise InputError(
                    f"The splits overlap: task {other.id!r} ({other.domain}, {other_split}) and task "
                    f"{task.id!r} ({task.domain}, {split}) share their {key[0]}. Keep it in one split."
                )
