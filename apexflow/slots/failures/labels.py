"""Training tasks whose right answer looks wrong. Other tasks must say so: the agent's word is not enough."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from rapidfuzz.distance import OSA

from apexflow.core.similarity import Index, highest
from apexflow.core.task import Task
from apexflow.core.values import clip, normalise

NEIGHBOURS, AGREEING = 5, 3
CHECKED, FEWEST_AGREEING, RELIABLE = 200, 10, 0.7
"""Neighbours are believed only in a domain where, if they agree, they mostly have the task's own label."""
COMMON, SHORTEST_MISSPELT = 3, 5
READ = 1000


class Labels:
    def __init__(self, train: Sequence[Task]) -> None:
        """Of one domain."""
        self._tasks = [task for task in train if task.answer]
        self._counts = Counter(map(_label, self._tasks))
        self._copies: dict[str, list[Task]] = defaultdict(list)
        for task in self._tasks:
            self._copies[task.copy_of or task.hash].append(task)

    def doubt(self, task: Task, answer: str) -> str | None:
        """Why the agent's answer may be the right one after all."""
        label, said = _label(task), normalise(answer)
        if not label or said == label or not self._counts[said]:
            return None
        if self._counts[label] == 1 and self._counts[said] >= COMMON and _is_typo(label, said):
            return f"no other task has this label, and {self._counts[said]} spell it as the agent does"
        copies = [each for each in self._copies[task.copy_of or task.hash] if each.hash != task.hash]
        if 2 * len(agreeing := [each for each in copies if _label(each) == said]) > len(copies):
            return f"the agent's answer is the label of its near-copy {_ids(agreeing[:1])}"
        if self._counts[said] < AGREEING:
            return None
        near = self._nearest(task)
        if _vote(near) == said and label not in map(_label, near) and self._neighbours_tell:
            like = _ids([each for each in near if _label(each) == said])
            return (
                f"the agent's answer is the label of the tasks most like it ({like}), and none has this one"
            )
        return None

    @cached_property
    def _index(self) -> Index:
        return Index([task.text[-READ:] for task in self._tasks])

    def _nearest(self, task: Task) -> list[Task]:
        near = highest(self._index.similarities(task.text[-READ:]), NEIGHBOURS + 1)
        return [self._tasks[at] for at in near if self._tasks[at].hash != task.hash][:NEIGHBOURS]

    @cached_property
    def _neighbours_tell(self) -> bool:
        """More than the commonest label would: otherwise every task with a rare one would be doubted."""
        votes = ((task, _vote(self._nearest(task))) for task in self._tasks[:CHECKED])
        agreed = [(_label(task), vote) for task, vote in votes if vote]
        commonest = max(self._counts.values()) / len(self._tasks)
        needed = max(RELIABLE, (1 + commonest) / 2) * len(agreed)
        return len(agreed) >= FEWEST_AGREEING and sum(own == voted for own, voted in agreed) >= needed


def _label(task: Task) -> str:
    return normalise(task.answer or "")


def _vote(near: Sequence[Task]) -> str | None:
    [(label, times)] = Counter(map(_label, near)).most_common(1)
    return label if times >= AGREEING else None


def _is_typo(label: str, said: str) -> bool:
    """Numbers that differ by a digit are different answers."""
    is_word = len(said) >= SHORTEST_MISSPELT and not any(map(str.isdigit, label + said))
    return is_word and OSA.distance(label, said) == 1


def _ids(tasks: Sequence[Task]) -> str:
    return ", ".join(clip(task.id, 40) for task in tasks)
