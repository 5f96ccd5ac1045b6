"""Claude Code: the JSON Lines of a session, or of one of its subagents."""

import re
from collections.abc import Iterator
from typing import Any

from apexflow.core.chat import ChatMessage
from apexflow.files.transcript import Fields, first_of, objects, text_of
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run

COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:.*?<command-args>([^<]*))?", re.DOTALL)
# These steer the program, and ask nothing of the agent.
HOUSEKEEPING = (
    "add-dir agents clear compact config context cost doctor effort exit help login mcp model resume status"
)


def recognises(record: Fields) -> bool:
    is_turn = record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)
    return is_turn or bool(record.get("type") and {"leafUuid", "parentUuid", "snapshot"} & record.keys())


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    if record.get("type") in ("user", "assistant") and not record.get("isCompactSummary"):
        session = first_of(record, "sessionId", "session_id")
        agent = record.get("agentId") if record.get("isSidechain") else None
        kept = {name: value for name, value in record.items() if name != "toolUseResult"}
        yield (f"{session}/{agent}" if session and agent else session, kept | {"turn": _turn(record)})


def join(records: list[Fields]) -> LoggedRun:
    """A subagent's messages count only in a log that has no others."""
    main = session_run([each["turn"] for each in records if not each.get("isSidechain")], records[0])
    return main if main.columns["task"] else session_run([each["turn"] for each in records], records[0])


def _turn(record: Fields) -> Turn:
    content = record["message"].get("content")
    if record.get("isApiErrorMessage"):
        return Turn(record.get("timestamp"), ChatMessage("error", text_of(content)))
    if record.get("isMeta"):
        content = [part for part in objects(content) if part.get("type") == "tool_result"]
    elif (
        record["type"] == "user"
        and (text := text_of(content)).startswith("<")
        and (typed := COMMAND.search(text))
    ):
        content = "" if typed[1].lstrip("/") in HOUSEKEEPING.split() else f"{typed[1]} {typed[2] or ''}"
    return Turn(record.get("timestamp"), {"role": record["type"], "content": content})


IMPORTER = Importer("claude-code", recognises, split, join)
