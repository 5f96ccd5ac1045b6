"""A session of messages, logged one by one, as one run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from apexflow.core.chat import ChatMessage
from apexflow.files.conversation import columns_of
from apexflow.files.transcript import Fields, steps_of
from apexflow.ingest.importers.added_text import as_typed
from apexflow.ingest.importers.importer import LoggedRun
from apexflow.ingest.importers.session_keys import keyed_steps
from apexflow.ingest.importers.spans import time_of
from apexflow.ingest.usage import duration_of, summed, usage_of

FILE = re.compile(
    r'"(?:file_?[pP]ath|notebook_path)": ?"([^"]+)"|\*\*\* (?:Add|Update|Delete) File: ([^\n\\"]+)'
)


class Turn(NamedTuple):
    time: Any
    message: Fields | ChatMessage
    keyed: Fields | None = None
    """The message as `session_keys` is to have it, where an importer has since come to read it otherwise."""
    is_command: bool = False
    """Such as /review or /permissions. It is a request only if the agent answers it."""


def session_run(
    turns: Sequence[Turn],
    metadata: Fields | None = None,
    tools: Any = None,
    *,
    otherwise: Sequence[Turn] = (),
    totals: Fields | None = None,
) -> LoggedRun:
    """`otherwise` is read if no request is among `turns`. `totals` is the usage that the log has added up."""
    columns, keyed = _columns(turns, _steps(turns), tools), _keyed(turns)
    if otherwise and not keyed["task"]:
        keyed = _keyed(otherwise)
    if otherwise and not columns["task"]:
        columns = _columns(turns := otherwise, _steps(otherwise), tools)
    return LoggedRun(columns, metadata=metadata or {}, usage=_usage(turns) | (totals or {}), keyed=keyed)


def _steps(turns: Sequence[Turn]) -> list[ChatMessage]:
    steps = (
        step._replace(text=as_typed(step.text)) if step.role == "user" else step
        for step in steps_of([*_without_local_commands(turns)][::-1])
    )
    return [step for step in steps if step.text or step.tool]


def _without_local_commands(turns: Sequence[Turn]) -> Iterator[Fields | ChatMessage]:
    """The messages, the last first."""
    answer: list[Turn] = []
    for turn in reversed(turns):
        if not turn.is_command or _is_answer(answer):
            yield turn.message
        if turn.is_command:
            answer.clear()
        else:
            answer.append(turn)


def _is_answer(later: list[Turn]) -> bool:
    """Whether the agent speaks before the user does again, or the program itself."""
    for step in (step for turn in reversed(later) for step in steps_of([turn.message])):
        if step.role != "user":
            return step.role in ("assistant", "error")
        if step.text.startswith("<local-command-") or as_typed(step.text):
            break
    return False


def _keyed(turns: Sequence[Turn]) -> Fields:
    return _columns(turns, keyed_steps(turn.message if turn.keyed is None else turn.keyed for turn in turns))


def _columns(turns: Sequence[Turn], steps: Sequence[ChatMessage], tools: Any = None) -> Fields:
    calls = (call for step in steps for call in step.calls)
    paths = (path for call in calls for found in FILE.findall(call.written) for path in found)
    return columns_of(steps, tools) | {
        "timestamp": next((turn.time for turn in turns if turn.time), None),
        "files": [*dict.fromkeys(filter(None, paths))],
    }


def _usage(turns: Sequence[Turn]) -> Fields:
    """A reply that is logged part by part has its usage on each part."""
    messages = (turn.message for turn in turns if isinstance(turn.message, dict))
    used = ((str(each.get("id") or id(each)), usage_of(each)) for each in messages)
    usage = summed({name: each for name, each in used if each}.values())
    times = [turn.time for turn in turns if turn.time]
    with suppress(ValueError):
        usage |= duration_of(map(time_of, times[:1] + times[-1:]))
    return usage
