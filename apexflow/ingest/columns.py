"""Logged values as the columns of a trace, checked and redacted."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from apexflow.core.chat import NOTE, ChatMessage, last_said, lines_of, since_user
from apexflow.core.errors import InputError
from apexflow.core.redaction import redact
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.trace import CHAT_FIELDS, USAGE_FIELDS, LateScore, Logged, Trace, key_of, name_of
from apexflow.core.values import input_hash
from apexflow.files import cells
from apexflow.files.conversation import Conversation, columns_of, with_chat
from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.transcript import mapping, prompt_of, role_of, steps_of
from apexflow.ingest.payloads import chat_in, request_in, said_by, setup_in, steps_in
from apexflow.ingest.timestamps import AmbiguousDateError, read_timestamp
from apexflow.ingest.usage import read_usage, usage_in

ADVICE = {"timestamp": " (2025-01-31T09:30:00+01:00 always works)"}
CONTINUED = (
    "this call goes on from an earlier response (previous_response_id), and does not hold the user's "
    "request. To keep it, log the whole conversation with each call."
)
UNKEYED = {"id", "group", *CHAT_FIELDS, *USAGE_FIELDS}


class BadRowError(InputError):
    """One record cannot be used, and the others may be. Its message leaves out where the record is."""


class ColumnReader:
    """For one file, whose dates and scores must each follow one convention."""

    def __init__(
        self, scoring: TraceSettings, is_day_first: Callable[[], bool | None] = lambda: None
    ) -> None:
        self.scoring, self.is_day_first = scoring, is_day_first
        self._outcomes: Counter[str] = Counter()
        self._off_scale = ""
        self._readers: dict[str, Callable[[Any], Any]] = {
            "messages": _chat,
            "system_prompt": prompt_of,
            **dict.fromkeys(("chat", "tools"), lambda value: value),
            "id": cells.read_id,
            "task_id": cells.read_id,
            "group": cells.read_id,
            "task": cells.read_text,
            "timestamp": self._timestamp,
            "actions": cells.read_actions,
            "output": _output,
            "lesson": cells.read_lines,
            "files": cells.read_files,
            "release": cells.read_release,
        }

    def read(self, where: str, values: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
        """All but `task` and the conversation come back redacted."""
        columns = {name: self._read(where, name, value, fields) for name, value in _replied(values).items()}
        for name, value in columns.pop("messages", {}).items():
            columns[name] = columns.get(name) or self._read(where, name, value, fields)
        task = columns.get("task") or ""
        if _goes_on(task) and not said_by(task, "user"):
            raise BadRowError(CONTINUED)
        if "chat" not in columns and chat_in(values.get("output")):
            columns["reply"] = since_user(steps_in(values["output"], "assistant"))
        if body := _bedrock_body(values.get("output")):
            columns = usage_in(values.get("task")) | columns
            columns["unkeyed"] = self.read(where, {"output": body}, fields)
        return columns

    def check_scale(self, odd: int = 0) -> None:
        """On a scale of 1 to 5, the runs scored 1 would otherwise be stored as successes.

        Where there is no such doubt, this many `odd` scores are no sign of another scale.
        """
        off, low, top = (self._outcomes[kind] for kind in ("off", "low", "top"))
        if (off > odd and off >= low + top) or (off and top and not low):
            raise InputError(self._off_scale)

    def _read(self, where: str, column: str, value: Any, fields: Mapping[str, str]) -> Any:
        try:
            if column == "outcome":
                return self._outcome(value, fields.get(column, column))
            if column in USAGE_FIELDS:
                return read_usage(column, value, fields.get(column, ""))
            read: Callable[[Any], Any] = self._readers.get(column, cells.read_redacted)
            return read(value)
        except ValueError as error:
            is_off = isinstance(error, cells.OffScaleError)
            fix = "Give its scale, as in --scale 1..5" if is_off else f"Correct it{ADVICE.get(column, '')}"
            reason = (
                f"field {fields.get(column, column)!r}: {redact(repr(value)):.60} {error}. {fix}, "
                f"choose another field with --map {column}=FIELD, "
                f"or leave the column out with --map {column}="
            )
            if isinstance(error, AmbiguousDateError):
                raise InputError(f"{where}, {reason}") from error
            self._outcomes["off"] += is_off
            self._off_scale = self._off_scale or (f"{where}, {reason}" if is_off else "")
            raise BadRowError(reason) from error

    def _outcome(self, value: Any, field: str) -> float | None:
        named = self.scoring.outcome
        is_scaled = not named or fold(named) == fold(field.removeprefix("scores."))
        scale = (self.scoring.scale, self.scoring.pass_at) if is_scaled else ((0, 1), None)
        if (outcome := cells.read_outcome(value, *scale)) is not None:
            self._outcomes["top" if outcome == 1 else "low"] += 1
        return outcome

    def _timestamp(self, value: Any) -> datetime | None:
        text = cells.read_scalar(value)
        return read_timestamp(text, self.is_day_first) if text else None


def logged_from(columns: dict[str, Any], record: int, run: int, firm: bool) -> Logged:
    # Keys are made of the columns as they were first read, so a closer reading is put in only now.
    columns |= columns.pop("unkeyed", {})
    task, hashed = columns["task"], input_hash(columns["task"])
    chat, prompt, tools = (columns.pop(name, None) for name in ("chat", "system_prompt", "tools"))
    reply = columns.pop("reply", [])
    # A request that was logged whole is hashed as a task with that input would be.
    if task.startswith(("[", "{")) and request_in(task):
        system, offered = setup_in(task)
        if (told := columns_of(system + steps_in(task, "user"), offered))["task"]:
            hashed = hashed if told["actions"] or not chat_in(task) else input_hash(told["task"])
            task, chat = told["task"], chat or told["chat"]
            columns["actions"] = columns.get("actions") or cells.read_redacted(told["actions"])
    # The calls in a model's whole response are steps, unless the record has steps of its own.
    if any(step.tool or step.role == NOTE for step in reply):
        opening, steps, offered = chat or Conversation([ChatMessage("user", task)])
        if cells.read_redacted(lines_of(steps)) == columns.get("actions"):
            chat = Conversation(opening, [*steps, *reply], offered)
            columns["actions"] = cells.read_redacted(lines_of(chat.steps))
    trace = Trace(
        **columns | {"id": columns.get("id") or name_of(record), "task": redact(task)}, input_hash=hashed
    )
    # A made-up id follows the whole record, and so is no part of how that was read.
    read = (value for name, value in vars(trace).items() if name not in UNKEYED)
    reading = key_of(columns.get("id"), *read, *filter(None, [trace.group]))
    if chat or prompt or tools:
        opening, steps, offered = chat or Conversation()
        prompt = [each for each in prompt or () if each not in opening]
        trace = with_chat(trace, Conversation([*prompt, *opening], steps, tools or offered))
    return Logged(trace, record, run, firm, reading)


def score_in(columns: Mapping[str, Any]) -> LateScore | None:
    score = LateScore(*map(columns.get, LateScore._fields))
    return score if columns.get("id") and score != LateScore() else None


def _replied(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model's whole response, logged beside the chat that it answers, becomes that chat's end."""
    if not values.get("messages") or not (reply := chat_in(values.get("output"))):
        return values
    chat = unpack(values["messages"])
    is_open = isinstance(chat, list) and chat[-1:] != reply[-1:] and "user" not in map(role_of, reply)
    return {**values, "messages": chat + reply, "output": None} if is_open else values


def _goes_on(task: str) -> bool:
    return "previous_response_id" in task and bool(mapping(task).get("previous_response_id"))


def _bedrock_body(output: Any) -> Any:
    """The response, in Bedrock's log of invocations."""
    return mapping(output).get("outputBodyJson")


def _output(value: Any) -> str | None:
    """A model's whole response gives its words, or else its calls."""
    steps = steps_in(value, "assistant") if chat_in(value) else []
    said = last_said(steps, "assistant") or lines_of(steps)
    return cells.read_redacted(said or value)


def _chat(value: Any) -> dict[str, Any]:
    if not (cells.read_scalar(value) if isinstance(value, str) else value):
        return {}
    messages = unpack(value)
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise ValueError('is not a chat: a list of messages such as {"role": "user", "content": "..."}')
    return columns_of(steps_of(messages))
