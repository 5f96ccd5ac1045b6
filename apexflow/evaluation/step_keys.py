"""How a step's conversation is known again, when another draw has taken other steps of it.

It is known by its trace's id and, since a log can be read again with other ids, by its turns: of two steps of
one conversation, one is the beginning of the other.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from apexflow.core.render import input_turns
from apexflow.core.task import Task
from apexflow.core.values import digest


def recorded_keys(task: Task) -> list[str]:
    if not task.from_trace:
        return []
    *earlier, own = _beginnings(task)
    return [_by_id(task), digest("step", own), *(digest("begun", each) for each in earlier)]


def keys_to_look_up(tasks: Sequence[Task]) -> Iterator[tuple[Task, list[str]]]:
    """A beginning that several groups share, such as a greeting, does not tell which conversation it is."""
    steps = [(task, _beginnings(task)) for task in tasks if task.from_trace]
    units = defaultdict(set)
    for task, beginnings in steps:
        for each in beginnings:
            units[each].add(task.unit)
    for task, beginnings in steps:
        own = [each for each in beginnings if len(units[each]) == 1]
        later = [digest("begun", each) for each in own[-1:]]
        yield task, [_by_id(task), *later, *(digest("step", each) for each in own)]


def _by_id(task: Task) -> str:
    return digest("conversation", task.from_trace)


def _beginnings(task: Task) -> list[str]:
    """A hash of the turns before each of the agent's, and last of all turns."""
    hashes, so_far = [], ""
    for turn in input_turns(task.input):
        if turn["role"] == "assistant":
            hashes.append(so_far)
        so_far = digest(so_far, turn)
    return [*hashes, so_far]
