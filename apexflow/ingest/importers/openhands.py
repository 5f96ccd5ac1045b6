"""OpenHands: the events of one conversation."""

from collections.abc import Iterator

from apexflow.ingest.importers.importer import Importer
from apexflow.ingest.importers.sessions import Turn, session_run
from apexflow.ingest.transcript import Fields, first_of, mapping

RESULTS = ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent")


def recognises(record: Fields) -> bool:
    return record.get("kind") in ("MessageEvent", "ActionEvent", "SystemPromptEvent", *RESULTS)


def split(event: Fields) -> Iterator[tuple[None, Turn]]:
    kind, time, tool = event.get("kind"), event.get("timestamp"), event.get("tool_name")
    if kind == "MessageEvent":
        yield None, Turn(time, event["llm_message"])
    elif kind == "ActionEvent":
        arguments = mapping(event.get("tool_call")).get("arguments") or event.get("action")
        call = {"id": event.get("id"), "name": tool, "arguments": arguments}
        yield (None, Turn(time, {"role": "assistant", "content": event.get("thought"), "tool_calls": [call]}))
    elif kind in RESULTS:
        seen = mapping(event.get("observation"))
        refusal = first_of(event, "rejection_reason", "error")
        reply = {"role": "tool", "name": tool, "call_id": event.get("action_id")}
        yield (
            None,
            Turn(
                time,
                reply
                | {"content": refusal or seen.get("content"), "is_error": refusal or seen.get("is_error")},
            ),
        )


IMPORTER = Importer("openhands", recognises, split, session_run)
