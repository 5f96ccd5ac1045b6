"""Codex: the JSON Lines of a rollout."""

import re
from collections.abc import Iterator
from typing import Any

from apexflow.core.chat import ChatMessage
from apexflow.files.transcript import Fields, first_of, mapping, text_of
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run
from apexflow.ingest.usage import usage_of

EXITED = re.compile(r'(?:^Exit code:|^Process exited with code|"exit_code":) ?-?[1-9]', re.MULTILINE)
SPEAKERS = {"user_message": "user", "agent_message": "assistant"}


def recognises(record: Fields) -> bool:
    is_wrapped = record.get("type") in ("session_meta", "response_item", "event_msg") and "payload" in record
    return is_wrapped or record.get("record_type") == "state"


def split(record: Fields) -> Iterator[tuple[Any, tuple[str, Any]]]:
    """What is said is logged twice: as an item sent to the model, and as an event shown to the user."""
    if "payload" in record:
        sort, item = record["type"], mapping(record["payload"])
    else:  # Early versions wrote items with no wrapper.
        sort, item = "response_item", record
    time = record.get("timestamp")
    if sort == "session_meta" or ("instructions" in record and "type" not in record):
        prompt = first_of(item, "base_instructions", "instructions")
        yield item.get("id"), ("both", Turn(time, {"role": "system", "content": prompt}))
    elif sort == "response_item" and "type" in item:
        yield None, _item(item, time)
    elif sort == "turn_context":
        yield None, ("both", Turn(None, {"model": item.get("model")}))
    elif totals := mapping(item.get("info")).get("total_token_usage") or item.get("thread_token_usage"):
        yield None, ("totals", usage_of({"usage": totals}))
    elif sort == "event_msg" and (event := _event(item, time)):
        yield None, event


def _item(item: Fields, time: Any) -> tuple[str, Turn]:
    kind = str(item["type"])
    if kind == "message":
        return "item", Turn(time, item)
    if kind.endswith("_call"):
        call = item | {"type": "function_call", "name": item.get("name") or kind.removesuffix("_call")}
        return "both", Turn(time, call)
    if kind.endswith("_output"):
        output = first_of(item, "output", "tools")
        reply = {"type": "function_call_output", "call_id": item.get("call_id"), "output": output}
        return "both", Turn(time, reply | {"is_error": bool(EXITED.search(text_of(output)))})
    speaker = {"role": "other agent"} if kind == "agent_message" else {}
    return "both", Turn(None, item | speaker, keyed={})


def _event(item: Fields, time: Any) -> tuple[str, Turn] | None:
    kind = str(item.get("type"))
    if kind in SPEAKERS:
        return "event", Turn(time, {"role": SPEAKERS[kind], "content": item.get("message")})
    if kind == "error":
        return "both", Turn(time, ChatMessage("error", text_of(item.get("message"))))
    if kind == "turn_aborted":
        return "both", Turn(time, ChatMessage("error", f"the turn was {item.get('reason') or 'aborted'}"))
    return None


def join(pieces: list[tuple[str, Any]]) -> LoggedRun:
    items, events, totals = (
        [piece for source, piece in pieces if source in wanted]
        for wanted in (("item", "both"), ("event", "both"), ("totals",))
    )
    counted = (each for each in reversed(totals) if any(each.values()))
    return session_run(items, otherwise=events, totals=next(counted, None))


IMPORTER = Importer("codex", recognises, split, join)
