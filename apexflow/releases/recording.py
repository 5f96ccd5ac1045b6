"""A run in production as a trace. Nothing leaves this module unredacted."""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from apexflow.core.chat import ChatMessage, last_said, lines_of, since_user, steps_from_lines
from apexflow.core.errors import InputError
from apexflow.core.render import input_text, input_turns
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, input_hash
from apexflow.files import cells
from apexflow.files.conversation import Conversation, with_chat
from apexflow.files.transcript import prompt_of, steps_of

PROVIDERS = re.compile(r'"role": ?"(assistant|model)"|^\[.*"type": ?"(output_)?text"', re.S)
READERS: dict[str, Callable[[Any], Any]] = {
    "output": cells.read_redacted,
    "outcome": cells.read_outcome,
    "expected": cells.read_redacted,
    "actions": cells.read_lines,
    "lesson": cells.read_lines,
    "files": cells.read_files,
    "release": cells.read_release,
    "domain": cells.read_redacted,
}


def to_trace(
    request: Mapping[str, Any], time_of: Callable[[Mapping[str, Any]], datetime], **values: object
) -> Trace:
    try:
        given = request["task"]["input"]
        values |= {"release": request["release"], "domain": request.get("domain")}
    except (KeyError, TypeError) as error:
        raise InputError("`record` takes what `render` returned first, and then the output.") from error
    columns = {name: _column(name, value) for name, value in values.items()}
    if steps := _provider_steps(values.get("output")):
        columns["output"] = _column("output", last_said(steps, "assistant"))
    if any(step.calls for step in steps):
        called = _column("actions", lines_of(steps))
        columns["actions"] = "\n".join(filter(None, (columns["actions"], called)))
    # The release's examples are left out: they are other runs' words, and no turns of this chat.
    opening = prompt_of(request.get("system_prompt")) + (turns := steps_of(input_turns(given)))
    chat = Conversation(opening, steps_from_lines(columns["actions"] or ""), request.get("tools"))
    columns["actions"] = "\n".join(filter(None, (_earlier_turns(turns), columns["actions"]))) or None
    text = input_text(given) or as_text(given)
    trace = Trace(
        id=uuid.uuid4().hex[:24],
        task=cells.read_redacted(text) or "",
        input_hash=input_hash(text),
        timestamp=time_of({**request, "release": columns["release"]}),
        source="production",
        group=request.get("group"),
        **columns,
    )
    return with_chat(trace, chat)


def _column(name: str, value: object) -> Any:
    try:
        return READERS[name](value if isinstance(value, str) else to_jsonable_python(value, fallback=str))
    except ValueError as error:
        raise InputError(f"`record`: the `{name}` given {error}.") from error


def _provider_steps(output: object) -> list[ChatMessage]:
    """A provider's message or response is read as it would be if ingested. With no call, role or typed
    part, it may be a structured answer of the agent's own, which stays whole."""
    if output is None or isinstance(output, str):
        return []
    from apexflow.files.response import response_steps

    steps = response_steps(text := as_text(to_jsonable_python(output, fallback=str))) or []
    return steps if PROVIDERS.search(text) or any(step.calls for step in steps) else []


def _earlier_turns(turns: Sequence[ChatMessage]) -> str | None:
    """A longer chat is kept as steps, as an ingested one is, since its output answers only the last turn.
    With one request, the steps are what the agent did about it."""
    steps = [step for step in turns if step.role != "system"]
    if sum(step.role == "user" for step in steps) == 1:
        steps = since_user(steps)
    return cells.read_lines([step.line for step in steps])
