"""MLflow's assessments. Its spans are OpenTelemetry's."""

from collections.abc import Iterator
from typing import Any

from apexflow.files.json_values import unpack
from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers.importer import TASK_FIELDS, Rating
from apexflow.ingest.payloads import unquoted

ASSESSMENT = "apexflow.assessment"
"""The field of a piece that is no span."""
ANSWERS = ("expected_response", "expected_answer", "expected_output", "expected", "ground_truth")


def holds_only_assessments(record: Fields) -> bool:
    return not TASK_FIELDS & record.keys() and any(trace for trace, _ in assessments_in(record))


def assessments_in(record: Fields) -> Iterator[tuple[str, Fields]]:
    """Each with the id of its trace, as its spans have that."""
    trace = record["trace"] if isinstance(record.get("trace"), dict) else record
    info = mapping(first_of(trace, "info", "trace_info")) or trace
    listed = info.get("assessments") or record.get("assessments") or record
    for each in objects(unpack(listed)):
        is_one = "assessment_name" in each or ("name" in each and {"feedback", "expectation"} & each.keys())
        if is_one:
            name = each.get("trace_id") or first_of(info, "trace_id", "request_id") or ""
            yield str(name).removeprefix("tr-"), each


def read(assessments: list[Fields]) -> tuple[list[Rating], Fields]:
    """The ratings, with the one that counts last, and the column `expected` if there is an answer."""
    overridden = {str(each["overrides"]) for each in assessments if each.get("overrides")}
    ratings, expected = [], {}
    for each in sorted(assessments, key=_precedence):
        if each.get("valid") is False or str(each.get("assessment_id")) in overridden:
            continue
        name = str(first_of(each, "assessment_name", "name") or "")
        feedback = each.get("feedback")
        if "expectation" in each and name in ANSWERS:
            expected["expected"] = _value(each["expectation"])
        else:
            failure = mapping(mapping(feedback).get("error") or each.get("error")).get("error_message")
            value = _value(each.get("expectation") if feedback is None else feedback)
            ratings.append(Rating(name, value, failure if value is None else each.get("rationale")))
    return ratings, expected


def _precedence(assessment: Fields) -> tuple[bool, bool, str]:
    """One of the whole trace counts before one of a span, a person's before a judge's, then the latest."""
    is_human = mapping(assessment.get("source")).get("source_type") == "HUMAN"
    time = first_of(assessment, "last_update_time", "create_time", "last_update_time_ms", "create_time_ms")
    return not assessment.get("span_id"), is_human, str(time)


def _value(held: Any) -> Any:
    if not isinstance(held, dict):
        return held
    serialized = mapping(held.get("serialized_value")).get("value")
    return held.get("value") if serialized is None else unquoted(unpack(serialized))
