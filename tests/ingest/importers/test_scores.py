"""Scores of every shape, and what a run used."""

import json

import pytest

from apexflow.core.trace import USAGE_FIELDS
from apexflow.report.ingest import ingest_page
from tests.ingest.importers.logs import ANSWER, ASK, GENAI, LOGS, NANOS, REPLY, ROOT, TIME, TRACE, USER, otlp
from tests.ingest.importers.odd_logs import assessment, claude, codex, mlflow
from tests.world import write_jsonl

OBSERVED = LOGS["langfuse: observations"]


def score(value, kind="trace", name="correctness", **more):
    subject = {"kind": kind, "id": TRACE} if kind == "trace" else {"kind": kind, "id": "a"} | more
    return {"name": name, "dataType": "NUMERIC", "value": value, "subject": subject, "comment": "Lost"}


def test_a_langfuse_score_reaches_the_trace_of_its_subject(load):
    load(OBSERVED)
    _, [trace] = load([score(0.25, "observation", traceId=TRACE)], "steps.jsonl")
    assert (trace.outcome, trace.lesson) == (0.25, "Lost")
    page = {"data": [score(True), score(0, "observation", traceId=TRACE)], "meta": {"limit": 50}}
    assert load([page], "page.json")[1][0].outcome == 1


@pytest.mark.parametrize("order", [1, -1])
def test_langsmiths_feedback_on_the_trace_counts_before_that_on_a_step(load, order):
    whole = {"run_id": TRACE, "trace_id": TRACE, "key": "correctness", "score": 0, "correction": "In Oslo."}
    step = whole | {"run_id": "t", "score": 1, "comment": "Good step", "correction": "Tag 8"}
    _, [trace] = load([ROOT, *[whole, step][::order]])
    assert (trace.outcome, trace.lesson, trace.expected) == (0, None, "In Oslo.")


def test_the_score_of_a_root_span_counts_before_that_of_a_step(load):
    log = otlp([GENAI[0] | {"eval.correctness.score": "0"}, GENAI[2] | {"eval.correctness.score": "1"}])
    root, step = log["resourceSpans"][0]["scopeSpans"][0]["spans"]
    step["parentSpanId"] = root["spanId"]
    assert load([log])[1][0].outcome == 0


ODD = [
    score(1, "session"),
    score(1, "experiment"),
    score(1, "observation"),
    score("so-so"),
    score({"a": 1}),
    score(7),
    score(None, name="tone"),
    {"name": "correctness", "dataType": "NUMERIC", "value": 1, "traceId": None, "sessionId": "s"},
]


def test_an_odd_score_is_set_aside_and_the_others_count(load):
    report, [trace] = load([*OBSERVED, score(0.25), *ODD])
    assert (trace.outcome, report.set_aside) == (0.25, len(ODD))


@pytest.mark.parametrize("odd", [ODD[0], ODD[3], ODD[5]])
def test_a_file_with_one_odd_score_stops_nothing(load, tmp_path, odd):
    write_jsonl(tmp_path / "a.jsonl", OBSERVED)
    write_jsonl(tmp_path / "b.jsonl", [odd])
    report, [trace] = load(tmp_path / "*.jsonl")
    assert (trace.outcome, report.set_aside, report.passed_over) == (None, 1, ())


def test_mlflows_assessments_give_the_outcome_the_lesson_and_the_answer(load):
    log = mlflow(
        assessment("correctness", feedback={"value": "no"}, rationale="Lost", overrides="1"),
        assessment("correctness", feedback={"value": "yes"}, assessment_id="1", valid=False),
        assessment("expected_response", expectation={"value": "In Oslo."}),
        assessment("safety", feedback={"value": True}),
        assessment("tone", feedback={"error": {"error_message": "Timed out"}}),
    )
    report, [trace] = load([log])
    assert (trace.task, trace.outcome, trace.lesson, trace.expected) == (ASK, 0, "Lost", "In Oslo.")
    assert report.set_aside == 1 and "'tone' has no value" in report.problems[0]
    assert any("not the outcome: safety" in str(line) for line in ingest_page(report))
    assert load([assessment("correctness", feedback={"value": 0.5})], "late.jsonl")[1][0].outcome == 0.5


def test_mlflows_table_of_traces_has_its_assessments_in_a_cell(load):
    cell = json.dumps([assessment("correctness", feedback={"value": False}, rationale="Lost")])
    _, [trace] = load([{"trace_id": "tr-1", "request": ASK, "response": ANSWER, "assessments": cell}])
    assert (trace.outcome, trace.lesson) == (0, "Lost")


def used_spans():
    counts = {"gen_ai.usage.input_tokens": "5", "gen_ai.usage.output_tokens": "1"}
    calls = [each | counts | {"gen_ai.request.model": "m"} for each in (GENAI[0], GENAI[2])]
    log = otlp([{"gen_ai.usage.input_tokens": "10", "gen_ai.usage.cost": "0.5"}, *calls])
    root, *below = log["resourceSpans"][0]["scopeSpans"][0]["spans"]
    root["endTimeUnixNano"] = str(NANOS + 3 * 10**9)
    for span in below:
        span["parentSpanId"] = root["spanId"]
    return [log]


LATER, COUNTS = "2025-03-01T10:00:03Z", {"input_tokens": 10, "output_tokens": 2}
CACHED = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2}
PART = {"type": "assistant", "sessionId": TRACE, "timestamp": LATER}
PART |= {"message": {"id": "1", "model": "m", "content": ANSWER, "usage": CACHED}}
TOTAL = COUNTS | {"cached_input_tokens": 4, "cache_write_input_tokens": 3, "total_tokens": 12}
GEMINI = {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 1, "totalTokenCount": 12}
OPENCODE = {"modelID": "m", "cost": 0.5, "tokens": {"input": 1, "output": 2, "cache": {"read": 9}}}
STEPS = [{"source": "user", "message": ASK, "timestamp": TIME}, {"source": "agent", "timestamp": LATER}]
METRICS = {"total_prompt_tokens": 10, "total_completion_tokens": 2, "total_cost_usd": 0.5}
WHOLE = ("m", 10, 2, 0.5, 3)
USED = {
    "otel": (used_spans(), WHOLE),
    "mlflow": ([mlflow()], (None, 10, 2, None, 3)),
    "langfuse": (
        [
            OBSERVED[0]
            | {"model": "m", "end_time": LATER, "usageDetails": {"input": 10, "output": 2}}
            | {"costDetails": {"total": 0.5}}
        ],
        WHOLE,
    ),
    "langsmith": (
        [
            ROOT
            | {"end_time": LATER, "prompt_tokens": 10, "completion_tokens": 2, "total_cost": "0.5"}
            | {"extra": {"metadata": {"ls_model_name": "m"}}}
        ],
        WHOLE,
    ),
    "claude-code": ([*claude(("user", ASK), timestamp=TIME), PART, PART], ("m", 10, 2, None, 3)),
    "claude-code's result": (
        [*claude(("user", ASK)), PART, {"type": "result", "total_cost_usd": 0.5, "duration_ms": 3000}],
        WHOLE,
    ),
    "codex": (
        [
            *codex(ASK),
            {"type": "turn_context", "payload": {"model": "m"}},
            *[{"type": "event_msg", "payload": {"type": "token_count", "info": {"total_token_usage": TOTAL}}}]
            * 2,
        ],
        ("m", 10, 2, None, None),
    ),
    "atif": (
        [
            {
                "schema_version": "ATIF-v1.6",
                "agent": {"model_name": "m"},
                "steps": STEPS,
                "final_metrics": METRICS,
            }
        ],
        WHOLE,
    ),
    "pi": (
        [
            {"type": "message", "timestamp": TIME, "message": USER},
            {"type": "message", "timestamp": LATER}
            | {
                "message": REPLY | {"model": "m", "usage": {"input": 10, "output": 2, "cost": {"total": 0.5}}}
            },
        ],
        WHOLE,
    ),
    "opencode": (
        [
            LOGS["session: OpenCode"][0]
            | {"messages": [USER, {"info": {"role": "assistant"} | OPENCODE, "parts": [{"text": ANSWER}]}]}
        ],
        ("m", 10, 2, 0.5, None),
    ),
    "fields": ([{"input": ASK, "Model": "m", "usage": COUNTS, "cost": "$0.5", "latency_ms": 3000}], WHOLE),
    "a response": (
        [{"input": ASK, "response": {"modelVersion": "m", "usageMetadata": GEMINI}, "cost": "high"}],
        ("m", 10, 2, None, None),
    ),
}


@pytest.mark.parametrize("name", USED)
def test_model_tokens_cost_and_duration_are_read(load, name):
    log, used = USED[name]
    _, [trace] = load(log)
    assert tuple(getattr(trace, column) for column in USAGE_FIELDS) == used
