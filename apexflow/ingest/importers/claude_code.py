"""Claude Code: the JSON Lines of a session, or of one of its subagents."""

import re
from collections.abc import Iterator
from typing import Any

from apexflow.core.chat import ChatMessage
from apexflow.files.transcript import Fields, first_of, objects, text_of
from apexflow.ingest.importers.added_text import as_typed
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run
from apexflow.ingest.usage import usage_of

COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:.*?<command-args>([^<]*))?", re.DOTALL)
# These never ask anything of the agent. Keys depend on the list. Others are known by getting no answer.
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
    elif record.get("type") == "result":  # The end of `--output-format stream-json`
        yield record.get("session_id"), {"totals": usage_of(record)}


def join(pieces: list[Fields]) -> LoggedRun:
    """A subagent's messages count only in a log that has no others."""
    records = [each for each in pieces if "turn" in each]
    return session_run(
        [each["turn"] for each in records if not each.get("isSidechain")],
        next(iter(records), None),
        otherwise=[each["turn"] for each in records],
        totals=pieces[-1].get("totals"),
    )


def _turn(record: Fields) -> Turn:
    time, logged = record.get("timestamp"), record["message"]
    message = {"role": record["type"], "content": (content := logged.get("content"))}
    if record.get("isApiErrorMessage"):
        return Turn(time, ChatMessage("error", text_of(content)))
    if record.get("isMeta"):
        results = [part for part in objects(content) if part.get("type") == "tool_result"]
        return Turn(time, message | {"content": results})
    if logged.get("model") == "<synthetic>":  # The program speaks in the agent's name.
        return Turn(time, message | {"content": ""}, keyed=message)
    if record["type"] == "assistant":
        used = {name: logged.get(name) for name in ("id", "model", "usage")}
        return Turn(time, message | used | {"cost": record.get("costUSD")})
    if not ((text := text_of(content)).startswith("<") and (typed := COMMAND.search(text))):
        return Turn(time, message)
    is_known = typed[1].lstrip("/") in HOUSEKEEPING.split()
    command = message | {"content": "" if is_known else f"{typed[1]} {typed[2] or ''}"}
    return Turn(time, message, keyed=command) if as_typed(text) else Turn(time, command, is_command=True)


IMPORTER = Importer("claude-code", recognises, split, join)
