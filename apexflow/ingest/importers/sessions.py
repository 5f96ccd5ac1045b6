"""A session of messages, logged one by one, as one run."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from apexflow.core.chat import ChatMessage
from apexflow.files.conversation import columns_of
from apexflow.files.transcript import Fields, steps_of
from apexflow.ingest.importers.importer import LoggedRun

# What a command-line agent adds to the chat in the user's name.
TAG = re.compile(
    r"<(/?)(system-reminder|environment_context|user_instructions|INSTRUCTIONS|turn_aborted|ide_\w+|bash-\w+"
    r"|local-command-\w+|task-notification|command-message|user_shell_command|skill)>"
)
PREAMBLE = re.compile(
    r"(?s)\A# AGENTS\.md instructions[^\n]*|\A# Context from my IDE.*?## My request for Codex:"
)
FILE = re.compile(
    r'"(?:file_?[pP]ath|notebook_path)": ?"([^"]+)"|\*\*\* (?:Add|Update|Delete) File: ([^\n\\"]+)'
)


class Turn(NamedTuple):
    time: Any
    message: Fields | ChatMessage


def session_run(turns: Sequence[Turn], metadata: Fields | None = None, tools: Any = None) -> LoggedRun:
    steps = [
        step for step in map(_as_typed, steps_of(turn.message for turn in turns)) if step.text or step.tool
    ]
    paths = (
        path
        for step in steps
        for call in step.calls
        for found in FILE.findall(call.written)
        for path in found
    )
    columns = {
        "timestamp": next((turn.time for turn in turns if turn.time), None),
        "files": [*dict.fromkeys(filter(None, paths))],
    }
    return LoggedRun(columns_of(steps, tools) | columns, metadata=metadata or {})


def _as_typed(step: ChatMessage) -> ChatMessage:
    return step._replace(text=_untagged(PREAMBLE.sub("", step.text))) if step.role == "user" else step


def _untagged(text: str) -> str:
    """Without each pair of tags and what it holds. A tag with no partner is something the user typed."""
    kept: list[str] = []
    opened: dict[str, int] = {}
    position = 0
    for tag in TAG.finditer(text):
        kept += (text[position : tag.start()], tag[0])
        position, is_end, name = tag.end(), tag[1], tag[2]
        if not is_end:
            opened.pop(name, None)
            opened[name] = len(kept) - 1
        while is_end and name in opened:
            del kept[opened.popitem()[1] :]
    return "".join([*kept, text[position:]]).strip()
