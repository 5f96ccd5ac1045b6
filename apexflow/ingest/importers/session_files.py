"""Gemini CLI, OpenCode and Hermes: a session as one document, or for Gemini CLI as a header and its lines."""

import re
from collections.abc import Iterator
from typing import Any

from apexflow.files.transcript import Fields, first_of, is_message, mapping, objects, role_of, text_of
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run
from apexflow.ingest.usage import usage_of

COMMAND = re.compile(
    r"\?|/[a-z][\w:-]*"
    r"|/(?:agents|auth|bug|chat|commands|compress|dir|directory|extensions|help|hooks|ide|mcp|memory|model"
    r"|permissions|plan|policies|quit|restore|resume|skills|stats|title|tools) .*"
)
"""With words after it, only a known one: "/tmp is full" is a request."""


def recognises(record: Fields) -> bool:
    about = mapping(first_of(record, "info", "session"))
    is_exported = record.keys() in ({"info", "messages"}, {"session", "messages"}) and "id" in about
    return {"sessionId", "projectHash"} <= record.keys() or (is_exported and bool(_start(about)))


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    if recognises(record):
        about = mapping(first_of(record, "info", "session")) or record
        header = {"role": "system", "content": about.get("system_prompt"), "timestamp": _start(about)}
        yield first_of(about, "sessionId", "id"), header | {"totals": usage_of(about)}
        yield from ((None, message) for message in objects(record.get("messages")))
    elif is_message(record):
        yield None, record


def join(messages: list[Fields]) -> LoggedRun:
    """A message is logged again when its calls have returned."""
    latest = {str(message.get("id", f"at {at}")): message for at, message in enumerate(messages)}
    return session_run([*map(_turn, latest.values())], totals=messages[0].get("totals"))


def _turn(message: Fields) -> Turn:
    time, content = message.get("timestamp"), message.get("content")
    if "info" in message and "parts" in message:  # OpenCode marks what it adds.
        typed = [part for part in objects(message["parts"]) if not part.get("synthetic")]
        return Turn(time, message | {"parts": typed}, keyed=message)
    return Turn(
        time, message, is_command=role_of(message) == "user" and bool(COMMAND.fullmatch(text_of(content)))
    )


def _start(about: Fields) -> Any:
    return first_of(about, "startTime", "started_at") or mapping(about.get("time")).get("created")


IMPORTER = Importer("session", recognises, split, join)
