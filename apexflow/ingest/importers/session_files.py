"""Gemini CLI, OpenCode and Hermes: a session as one document, or for Gemini CLI as a header and its lines."""

from collections.abc import Iterator
from typing import Any

from apexflow.files.transcript import Fields, first_of, is_message, mapping, objects
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run


def recognises(record: Fields) -> bool:
    about = mapping(first_of(record, "info", "session"))
    is_exported = record.keys() in ({"info", "messages"}, {"session", "messages"}) and "id" in about
    return {"sessionId", "projectHash"} <= record.keys() or (is_exported and bool(_start(about)))


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    if recognises(record):
        about = mapping(first_of(record, "info", "session")) or record
        header = {"role": "system", "content": about.get("system_prompt"), "timestamp": _start(about)}
        yield first_of(about, "sessionId", "id"), header
        yield from ((None, message) for message in objects(record.get("messages")))
    elif is_message(record):
        yield None, record


def join(messages: list[Fields]) -> LoggedRun:
    """A message is logged again when its calls have returned."""
    latest = {str(message.get("id", f"at {at}")): message for at, message in enumerate(messages)}
    return session_run([Turn(message.get("timestamp"), message) for message in latest.values()])


def _start(about: Fields) -> Any:
    return first_of(about, "startTime", "started_at") or mapping(about.get("time")).get("created")


IMPORTER = Importer("session", recognises, split, join)
