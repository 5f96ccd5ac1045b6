"""A chat with one message a record: a bare transcript, or a table of many with a conversation's id."""

from collections.abc import Iterator
from typing import Any

from apexflow.files.names import fold
from apexflow.importers.importer import TASK_FIELDS, Importer, Run
from apexflow.importers.sessions import Turn, session_run
from apexflow.traces.transcript import Fields, first_of, is_message

CONVERSATIONS = ("conversationid", "sessionid", "threadid", "chatid", "traceid", "runid")
COLUMNS = ("role", "content", *CONVERSATIONS)


def recognises(record: Fields) -> bool:
    message = _message(record)
    return is_message(message) and message["content"] is not None and not TASK_FIELDS & message.keys()


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    fields = _message(record)
    if not fields["role"]:
        raise ValueError("it has no role")
    yield first_of(fields, *CONVERSATIONS), fields


def join(messages: list[Fields]) -> Run:
    turns = [Turn(first_of(each, "timestamp", "createdat", "time"), each) for each in messages]
    return session_run(turns, {k: v for each in messages for k, v in each.items() if v not in (None, "")})


def _message(record: Fields) -> Fields:
    fields = record | {fold(name): value for name, value in record.items()}
    content = first_of(fields, "content", "parts", "text", "message")
    return fields | {"role": first_of(fields, "role", "speaker", "sender"), "content": content, "type": None}


IMPORTER = Importer("messages", recognises, split, join)
