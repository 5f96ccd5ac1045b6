"""Field names as people type them: "Task ID", "taskId" and "task_id" are one name."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def count_known(names: Iterable[str], columns: Collection[str]) -> int:
    """How many of `names` are one of `columns`, or the start of a dotted one."""
    known = {fold(name) for column in columns for name in (column, column.partition(".")[0])}
    return len(known.intersection(map(fold, names)) - {""})
