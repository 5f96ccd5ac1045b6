"""OpenHands: the events of one conversation."""

from collections.abc import Iterator

from apexflow.files.transcript import Fields, first_of, mapping
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run

RESULTS = ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent")


def recognises(record: Fields) -> bool:
    return record.get("kind") in ("MessageEvent", "ActionEvent", "SystemPromptEvent", *RESULTS)


def join(events: list[Fields]) -> LoggedRun:
    tools = next((event.get("tools") for event in events if event.get("kind") == "SystemPromptEvent"), None)
    return session_run([event["turn"] for event in events], tools=tools)


def split(event: Fields) -> Iterator[tuple[None, Fields]]:
    if recognises(event):
        yield None, event | {"turn": _turn(event)}


def _turn(event: Fields) -> Turn:
    kind = event["kind"]
    time = event.get("timestamp")
    tool = event.get("tool_name")
    if kind == "SystemPromptEvent":
        return Turn(None, {"role": "system", "content": event.get("system_prompt")})
    if kind == "MessageEvent":
        return Turn(time, event["llm_message"])
    if kind == "ActionEvent":
        arguments = mapping(event.get("tool_call")).get("arguments") or event.get("action")
        call = {"id": event.get("id"), "name": tool, "arguments": arguments}
        return Turn(time, {"role": "assistant", "content": event.get("thought"), "tool_calls": [call]})
    seen = mapping(event.get("observation"))
    refusal = first_of(event, "rejection_reason", "error")
    reply = {"role": "tool", "name": tool, "call_id": event.get("action_id")}
    return Turn(
        time, reply | {"content": refusal or seen.get("content"), "is_error": refusal or seen.get("is_error")}
    )


IMPORTER = Importer("openhands", recognises, split, join)
