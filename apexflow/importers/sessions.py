"""A session of messages, logged one by one, as one run."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from apexflow.importers.importer import Run
from apexflow.traces.transcript import Fields, Step, columns_of, steps_of

# What a command-line agent adds to the chat in the user's name.
ADDED = re.compile(
    r"(?s)<(system-reminder|environment_context|user_instructions|INSTRUCTIONS|turn_aborted|ide_\w+|bash-\w+"
    r"|local-command-\w+|task-notification|command-message|user_shell_command|skill)>.*?(</\1>|\Z)"
    r"|\A# AGENTS\.md instructions[^\n]*|\A# Context from my IDE.*?## My request for Codex:"
)
FILE = re.compile(
    r'"(?:file_?[pP]ath|notebook_path)": ?"([^"]+)"|\*\*\* (?:Add|Update|Delete) File: ([^\n\\"]+)'
)


class Turn(NamedTuple):
    time: Any
    message: Fields | Step


def session_run(turns: Sequence[Turn], metadata: Fields | None = None) -> Run:
    steps = [
        step for step in map(_as_typed, steps_of(turn.message for turn in turns)) if step.text or step.tool
    ]
    paths = (
        path
        for step in steps
        if step.speaker == "call"
        for found in FILE.findall(step.text)
        for path in found
    )
    columns = {
        "timestamp": next((turn.time for turn in turns if turn.time), None),
        "files": [*dict.fromkeys(filter(None, paths))],
    }
    return Run(columns_of(steps) | columns, metadata=metadata or {})


def _as_typed(step: Step) -> Step:
    return step._replace(text=ADDED.sub("", step.text).strip()) if step.speaker == "user" else step
