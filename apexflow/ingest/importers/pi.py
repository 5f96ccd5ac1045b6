"""pi and OpenClaw: the JSON Lines of a session."""

from collections.abc import Iterator
from typing import Any

from apexflow.files.transcript import Fields, is_message
from apexflow.ingest.importers.importer import Importer
from apexflow.ingest.importers.sessions import Turn, session_run


def recognises(record: Fields) -> bool:
    return record.get("type") == "message" and is_message(record.get("message"))


def split(record: Fields) -> Iterator[tuple[Any, Turn]]:
    if record.get("type") in ("session", "session_start"):
        yield record.get("id"), Turn(record.get("timestamp"), {"role": "system"})
    elif recognises(record):
        yield None, Turn(record.get("timestamp"), record["message"])


IMPORTER = Importer("pi", recognises, split, session_run)
