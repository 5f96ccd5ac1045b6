"""ATIF, the Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers.importer import Importer, LoggedRun
from apexflow.ingest.importers.sessions import Turn, session_run
from apexflow.ingest.usage import summed, usage_of


def recognises(record: Fields) -> bool:
    return str(record.get("schema_version")).upper().startswith("ATIF")


def split(record: Fields) -> Iterator[tuple[Any, Fields]]:
    yield (first_of(record, "trajectory_id", "session_id"), record | {"steps": [*record["steps"]]})


def starts(part: Fields) -> bool:
    """Trials and subagents share a session's id. Only one that does not start afresh continues another."""
    steps = objects(part["steps"])
    is_asked = any(step.get("source") == "user" for step in steps)
    return is_asked and not any(step.get("is_copied_context") for step in steps)


def join(parts: list[Fields]) -> LoggedRun:
    """A trajectory that continues another may start with copies of its steps."""
    later = (step for part in parts[1:] for step in part["steps"] if not step.get("is_copied_context"))
    turns = [turn for step in (*parts[0]["steps"], *later) for turn in _turns(step)]
    final = mapping(mapping(parts[-1].get("final_metrics")).get("extra"))
    tools = mapping(parts[0].get("agent")).get("tool_definitions")
    totals = summed(usage_of(part) for part in parts)
    run = session_run(turns, parts[-1] | mapping(parts[-1].get("extra")) | final, tools, totals=totals)
    return replace(run, usage=usage_of(parts[0].get("agent")) | run.usage)


def _turns(step: Fields) -> Iterator[Turn]:
    time, calls = step.get("timestamp"), objects(step.get("tool_calls"))
    said = {"role": step["source"], "content": step.get("message"), "tool_calls": calls}
    yield Turn(time, said | usage_of(step))
    for each in objects(mapping(step.get("observation")).get("results")):
        called = each.get("source_call_id") or (calls[0].get("tool_call_id") if len(calls) == 1 else None)
        content = first_of(each, "content", "subagent_trajectory_ref")
        failed = mapping(each.get("extra")).get("is_error")
        yield Turn(time, {"role": "tool", "call_id": called, "content": content, "is_error": failed})


IMPORTER = Importer("atif", recognises, split, join, starts=starts)
