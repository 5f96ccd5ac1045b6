"""The parquet files that hold traces. A row is one version of one trace."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from apexflow.core.trace import CHAT_FIELDS, USAGE_FIELDS, Logged, Trace, key_of
from apexflow.store.inference import infer
from apexflow.store.parts import FORMAT_KEY, FORMAT_VERSION, GROUP_BYTES, GROUP_ROWS

_TYPES = {
    "timestamp": pa.timestamp("us", tz="UTC"),
    "files": pa.list_(pa.string()),
    **dict.fromkeys(("outcome", "inferred_outcome", "cost", "duration"), pa.float64()),
    **dict.fromkeys(("release", "input_tokens", "output_tokens"), pa.int64()),
}
_FIRST = [name for name in Trace.model_fields if name not in (*CHAT_FIELDS, *USAGE_FIELDS)]
PUBLIC = {
    name: _TYPES.get(name, pa.string())
    for name in (*_FIRST, "inferred_outcome", "inferred_from", "messages", "tools", *USAGE_FIELDS)
}
# `messages` and `tools` hold JSON. `chat_key` is of those, and usage.
# `serial` is shared by a trace's versions, and `late` marks one whose score came in a record of its own.
_IDENTITY = dict.fromkeys(("serial", "version", "record", "run", "reading", "chat_key"), pa.int64())
_FLAGS = dict.fromkeys(("firm", "late"), pa.bool_())
# Selection ranks on these, and so reads no text. `answer` is 2 with `expected`, and 1 with only an output.
_HINTS = {"form": pa.int64(), "quality": pa.int8(), "answer": pa.int8()}
SCHEMA = pa.schema(
    PUBLIC | _IDENTITY | _FLAGS | _HINTS | {"steps_at": pa.list_(pa.int64())},
    metadata={FORMAT_KEY: FORMAT_VERSION},
)

_TEXTS = ("task", "actions", "output", "lesson", "expected", "messages", "tools")
_NUMBER = re.compile(r"\b[a-f-]*\d[0-9a-f-]*|\d+")


def row_of(logged: Logged, serial: int, version: int = 0, late: bool = False) -> dict[str, Any]:
    trace = logged.trace
    outcome, reason = infer(trace)
    messages = _json([each.to_openai() for each in trace.messages])
    tools = _json(trace.tools)
    later = (messages, tools, *(getattr(trace, name) for name in USAGE_FIELDS))
    return {
        **vars(trace),
        "messages": messages,
        "tools": tools,
        "chat_key": key_of(*later) if any(later) else None,
        "inferred_outcome": outcome,
        "inferred_from": reason,
        "serial": serial,
        "version": version,
        "record": logged.record,
        "run": logged.run,
        "reading": logged.reading,
        "firm": logged.firm,
        "late": late,
        # Automated tasks differ only in their numbers.
        "form": key_of(_NUMBER.sub("", trace.task[:200].lower())),
        "quality": _quality(trace),
        "answer": 2 if trace.expected else 1 if trace.output else 0,
    }


def trace_of(row: dict[str, Any]) -> Trace:
    chat = {name: json.loads(row[name] or "[]") for name in ("messages", "tools")}
    return Trace(**{name: row[name] for name in Trace.model_fields} | chat)


def _json(items: Sequence[object]) -> str | None:
    return to_json(items).decode() if items else None


def _quality(trace: Trace) -> int:
    """The paper's score, in tenths so that equal ones tie exactly."""
    lesson = len(trace.lesson or "") > 50
    actions = len(trace.actions or "") > 30
    return 4 * lesson + 3 * actions + 2 * bool(trace.files) + (trace.source != "self")


def in_groups(rows: Iterable[dict[str, Any]]) -> Iterator[pa.Table]:
    group, characters = [], 0
    for row in rows:
        group.append(row)
        characters += sum(len(row[name] or "") for name in _TEXTS)
        if len(group) == GROUP_ROWS or characters >= GROUP_BYTES:
            yield pa.Table.from_pylist(group, SCHEMA)
            group, characters = [], 0
    if group:
        yield pa.Table.from_pylist(group, SCHEMA)


def quoted(columns: Iterable[str]) -> str:
    """For a SELECT, where `group` is a keyword."""
    return ", ".join(f'"{name}"' for name in columns)
