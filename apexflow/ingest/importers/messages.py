"""A chat with one message a record: a bare transcript, or a table of many with a conversation's id."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from apexflow.core.errors import InputError
from apexflow.files.names import fold
from apexflow.files.transcript import CALL_IDS, Fields, first_of, is_message, role_of
from apexflow.ingest.importers.importer import TASK_FIELDS, Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run

CONVERSATION, TIME = "apexflow.conversation", "apexflow.time"
PLACE, BACKWARDS = "apexflow.place", "apexflow.backwards"
"""Fields that `ingest.message_rows` adds to a record."""
_NOUNS = ("conversation", "conv", "convo", "thread", "chat", "dialog", "dialogue", "ticket", "session")
CONVERSATIONS = (
    *(noun + ending for ending in ("id", "uuid") for noun in _NOUNS),
    *("traceid", "runid", *_NOUNS),
)
COLUMNS = ("role", "content")
SPEAKERS = {
    **dict.fromkeys(("client", "visitor", "guest", "caller", "enduser", "requester"), "user"),
    **dict.fromkeys(("chatbot", "support", "operator", "llm", "copilot"), "assistant"),
}
OF_CALLS = {fold(name): name for name in ("tool_calls", "function_call", "tool_name", "is_error", *CALL_IDS)}
PARTIES = {"user", "assistant"}
ROUNDED = re.compile(r"\d[.,]\d{1,8}E\+\d\d")


def recognises(record: Fields) -> bool:
    message = _message(record)
    return is_message(message) and message["content"] is not None and not TASK_FIELDS & message.keys()


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    fields = _message(record)
    # The Responses API has calls, results and reasoning as items with a type and no role.
    if not fields["role"] and not is_message(fields := fields | {"type": record.get("type")}):
        raise ValueError("it has no role")
    yield fields.setdefault(CONVERSATION, first_of(fields, *CONVERSATIONS)), fields


def join(messages: list[Fields]) -> LoggedRun:
    if messages[0][CONVERSATION] in (None, ""):
        _check_is_one(messages)
    if ROUNDED.fullmatch(str(messages[0][CONVERSATION])):
        raise InputError(
            "a spreadsheet has rounded this id, so it may stand for several conversations. "
            "Export the ids as text."
        )
    _check_roles(messages := _in_order(_without_repeats(messages)))
    turns = [Turn(each[TIME], _with_call(each), keyed=each if each["role"] else {}) for each in messages]
    return session_run(turns, {k: v for each in messages for k, v in _filled(each).items()})


def _without_repeats(messages: list[Fields]) -> list[Fields]:
    """Exports that overlap may have been put into one file. Either copy may have a score."""
    kept: dict[object, Fields] = {}
    for at, each in enumerate(messages):
        is_named = each.get("messageid") and each["content"]
        key = str([each["messageid"], each["role"], each["content"]]) if is_named else at
        kept[key] = kept[key] | _filled(each) if key in kept else each
    return [*kept.values()]


def _filled(message: Fields) -> Fields:
    return {name: value for name, value in message.items() if value not in (None, "")}


def _with_call(message: Fields) -> Fields:
    """A table may have a column for the tool's name, and one for its arguments."""
    name, arguments = message.get("tool_name"), first_of(message, "toolargs", "toolarguments", "toolinput")
    if not (name and arguments) or message.get("tool_calls") or role_of(message) != "assistant":
        return message
    return message | {
        "tool_calls": [{"id": first_of(message, *CALL_IDS), "name": name, "arguments": arguments}]
    }


def _in_order(messages: list[Fields]) -> list[Fields]:
    """By time, and then by place. In a table with the newest first, so are those that are level."""
    known = [name for name in (TIME, PLACE) if all(each[name] for each in messages)]

    def order(message: Fields) -> list[Any]:
        return [message[name] for name in known]

    first, last = order(messages[0]), order(messages[-1])
    ends_first = messages[0][BACKWARDS] and role_of(messages[0]) == "assistant"
    is_backwards = ends_first if first == last else first > last
    return sorted(messages[::-1] if is_backwards else messages, key=order)


def _message(record: Fields) -> Fields:
    fields = record | {fold(name): value for name, value in record.items()}
    fields |= {name: fields[folded] for folded, name in OF_CALLS.items() if folded in fields}
    content = first_of(fields, "content", "parts", "text", "message", "refusal")
    role = first_of(fields, "role", "speaker", "sender")
    return fields | {"role": SPEAKERS.get(fold(str(role)), role), "content": content, "type": None}


def _check_is_one(messages: list[Fields]) -> None:
    """An id of an unknown name may tell conversations apart, if both parties speak under several."""
    roles: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for message in messages:
        for name, value in message.items():
            if fold(name).endswith(("id", "number", "key", "ref")) and value not in (None, ""):
                roles[name][str(value)].add(role_of(message))
    for name, groups in roles.items():
        if sum(spoken >= PARTIES for spoken in groups.values()) > 1:
            raise InputError(
                f"these messages may be of several conversations. Name the field that tells them apart, as "
                f"in --map id={name}, or give --map id= if they are all one."
            )


def _check_roles(messages: list[Fields]) -> None:
    """A third party keeps its name. One that may be the user or the agent is not guessed at."""
    roles = [*map(role_of, messages)]
    unknown = [at for at, each in enumerate(messages) if not is_message(each)]
    if unknown and (not {*roles} >= PARTIES or unknown[0] < roles.index("user")):
        raise InputError(
            f"the role {roles[unknown[0]]!r:.60} is not known. Rename it to user, assistant, tool or system."
        )


IMPORTER = Importer("messages", recognises, split, join)
