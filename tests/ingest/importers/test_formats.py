import copy
import json
import random
from datetime import datetime

import pytest

from apexflow.core.errors import InputError
from apexflow.core.settings.traces import TraceSettings
from apexflow.ingest.importers import IMPORTERS
from apexflow.ingest.mapping import FieldMap
from apexflow.ingest.reading import Reading
from apexflow.ingest.tally import ReadCounts
from apexflow.store.trace_files import row_of
from tests.ingest.importers.logs import (
    ANSWER,
    ASK,
    BARE,
    FAULT,
    GENAI,
    LOGS,
    ROOT,
    TIME,
    TRACE,
    otlp,
    otlp_event,
    parts,
)


@pytest.mark.parametrize("name", LOGS)
def test_every_format_gives_the_same_trace(load, name):
    report, [trace] = load(LOGS[name])
    assert (report.formats, report.set_aside) == ((name.partition(":")[0],), 0)
    assert (trace.task, trace.output, trace.timestamp) == (ASK, ANSWER, datetime.fromisoformat(TIME))
    assert trace.actions == f'call find({{"tag": 7}})\nresult find: error: {FAULT}\nassistant: {ANSWER}'
    assert trace.id == TRACE or name == "openhands"
    asked, called, result, answer = (each for each in trace.messages if each.role != "system")
    [call] = called.calls
    assert (asked.text, answer.text, call.name, call.arguments) == (ASK, ANSWER, "find", {"tag": 7})
    assert (result.name, result.call_id) == ("find", call.id) and trace.steps == [called, result, answer]


def test_every_importer_has_a_log_above():
    assert {name.partition(":")[0] for name in LOGS} == {*IMPORTERS, "records"}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


JUNK = [
    None,
    "",
    0,
    -1,
    1e300,
    True,
    "x",
    "\ud83d",
    "[",
    "{}",
    [],
    {},
    [None],
    [[]],
    {"a": {}},
    [{"role": 1}],
    10**40,
]


@pytest.mark.parametrize("name", LOGS)
def test_a_damaged_log_gives_traces_or_rows_set_aside_or_a_message(tmp_path, name):
    draw, path, stored = random.Random(name), tmp_path / "log.jsonl", 0
    for _ in range(120):
        records = copy.deepcopy(LOGS[name])
        for _ in range(draw.randint(1, 3)):
            holder, key = draw.choice(list(places(records)))
            holder[key] = copy.deepcopy(draw.choice([*JUNK, dict(draw.choice(LOGS[draw.choice([*LOGS])]))]))
        path.write_text("\n".join(map(json.dumps, records)))
        reading = Reading(FieldMap({}), TraceSettings(), None, None, tally := ReadCounts())
        try:
            for logged in reading.traces([path]):
                assert row_of(logged, 0)["task"].encode()
                stored += 1
        except InputError as error:
            assert "log.jsonl" in str(error)
        assert all("log.jsonl" in row.place for row in tally.rows_aside())
        tally.close()
    assert stored > 30


def test_spans_of_one_run_may_lie_in_several_files_among_those_of_others(load, tmp_path):
    (folder := tmp_path / "spans").mkdir()
    whole = otlp(GENAI)
    spans = whole["resourceSpans"][0]["scopeSpans"][0]["spans"]
    (folder / "a.json").write_text(json.dumps([spans.pop(), otlp([{"http.method": "GET"}], "cd" * 16)]))
    (folder / "b.json").write_text(json.dumps(whole))
    report, [trace] = load(folder)
    assert (trace.task, trace.output, report.not_runs) == (ASK, ANSWER, 1)


def test_the_request_is_the_last_thing_that_the_user_said(load):
    earlier = json.loads(parts("user", "Hello")) + json.loads(parts("assistant", "Yes?"))
    history = json.dumps(earlier + json.loads(parts("user", ASK)))
    _, [trace] = load([otlp([GENAI[0] | {"gen_ai.input.messages": history}, *GENAI[1:]])])
    assert trace.task == ASK


def test_spans_keep_the_system_prompt_the_tools_and_the_turns_before_the_request(load):
    earlier = json.loads(parts("user", "Hello")) + json.loads(parts("assistant", "Yes?"))
    first = {
        "gen_ai.input.messages": json.dumps(earlier + json.loads(parts("user", ASK))),
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be kind."}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "find"}]),
    }
    _, [trace] = load([otlp([GENAI[0] | first, *GENAI[1:]])])
    assert [each.text for each in trace.messages[:4]] == ["Be kind.", "Hello", "Yes?", ASK]
    assert trace.steps == [*trace.messages[4:]] and trace.tools[0]["function"]["name"] == "find"


def test_spans_without_their_content_say_what_to_turn_on(load):
    with pytest.raises(InputError, match="capture of message content"):
        load([otlp(BARE)])


@pytest.mark.parametrize("name", ["claude-code", "codex", "langfuse: observations"])
def test_a_run_that_has_grown_replaces_its_trace(load, name):
    _, [short] = load(LOGS[name][:-1])
    report, [whole] = load(LOGS[name])
    assert (short.output, whole.output, report.added, report.updated) == (None, ANSWER, 0, 1)
    assert load(LOGS[name][:-1])[1] == [whole]


EVALUATION = {"name": "correctness", "score.label": "fail", "explanation": "Lost"}
SCORES = {
    "langfuse: observations": {
        "traceId": TRACE,
        "name": "correctness",
        "dataType": "BOOLEAN",
        "value": 0,
        "comment": "Lost",
    },
    "langsmith: a tree": {"run_id": TRACE, "key": "correctness", "score": False, "comment": "Lost"},
    "otel: Jaeger": otlp_event(
        9, "gen_ai.evaluation.result", {}, **{f"gen_ai.evaluation.{k}": v for k, v in EVALUATION.items()}
    ),
}


@pytest.mark.parametrize("name", SCORES)
def test_a_score_in_a_later_file_reaches_its_trace_and_stays(load, name):
    load(LOGS[name])
    report, [trace] = load([SCORES[name]], "scores.jsonl")
    assert (report.updated, trace.outcome, trace.lesson) == (1, 0, "Lost")
    assert load(LOGS[name])[1] == [trace]


def test_a_score_of_unknown_direction_must_be_named(load):
    log = [ROOT | {"feedback_stats": {"toxicity": {"avg": 0.25}}, "extra": {"metadata": {"team": "bags"}}}]
    report, [trace] = load(log)
    assert (trace.outcome, report.scores) == (None, ("toxicity",))
    with pytest.raises(InputError, match=r"no record has the field 'toxic'.*toxicity"):
        load(log, outcome="toxic")
    _, [trace] = load(log, outcome="toxicity", domain="team")
    assert (trace.outcome, trace.domain) == (0.25, "bags")


def test_a_correction_becomes_the_expected_answer(load):
    _, [trace] = load([ROOT, {"run_id": TRACE, "key": "note", "correction": {"answer": "In Oslo."}}])
    assert trace.expected == "In Oslo."


def test_a_logged_request_and_response_give_their_words(load):
    response = {"choices": [{"message": {"role": "assistant", "content": ANSWER}}]}
    _, [trace] = load([{"request": {"messages": [{"role": "user", "content": ASK}]}, "response": response}])
    assert (trace.task, trace.output) == (ASK, ANSWER)


def test_bedrocks_log_gives_the_chat_and_the_tokens(load):
    asked = {"messages": [{"role": "user", "content": [{"text": ASK}]}], "system": [{"text": "Be kind."}]}
    said = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": 7}}]}
    record = {"input": {"inputBodyJson": asked, "inputTokenCount": 10}}
    record |= {"output": {"outputBodyJson": {"output": {"message": said}}, "outputTokenCount": 2}}
    _, [trace] = load([record])
    assert (trace.task, trace.actions, trace.output) == (ASK, "call find(7)", "call find(7)")
    assert (trace.messages[0].text, trace.input_tokens, trace.output_tokens) == ("Be kind.", 10, 2)


def test_a_call_that_only_goes_on_from_a_response_is_set_aside(load):
    items = {"role": "user", "content": ASK}, {"type": "function_call_output", "call_id": "c", "output": "7"}
    report, [trace] = load([{"request": {"input": [each], "previous_response_id": "r"}} for each in items])
    assert (trace.task, report.set_aside) == (ASK, 1) and "earlier response" in report.problems[0]
    assert not load([{"request": {"input": [items[1]], "previous_response_id": None}}])[0].set_aside


def test_a_plain_record_that_names_its_span_stays_plain(load):
    report, _ = load(
        [{"trace_id": "a", "span_id": "b", "tags": [], "role": "user", "text": "x", "input": ASK}]
    )
    assert report.formats == ("records",)


def test_a_later_fragment_leaves_the_fuller_trace_and_gives_its_score(load):
    _, [whole] = load(LOGS["langsmith: a tree"])
    report, traces = load([ROOT | {"outputs": {"answer": "Bye."}}], "later.jsonl")
    assert (report.parts, report.updated, traces) == (1, 0, [whole])
    report, [scored] = load([ROOT | {"feedback_stats": {"correctness": {"avg": 0}}}], "scored.jsonl")
    assert (report.updated, scored.outcome, scored.actions) == (1, 0, whole.actions)


def test_the_last_spans_of_a_trace_do_not_replace_the_others(load):
    _, [whole] = load([otlp(GENAI)])
    assert load([otlp([GENAI[0] | GENAI[2]])], "later.jsonl")[1] == [whole]


REPLIES = [
    ({"content": ANSWER}, ANSWER, f"assistant: {ANSWER}"),
    ({"content": None, "refusal": "No."}, "No.", "assistant: No."),
    ({"content": [{"type": "refusal", "refusal": "No."}]}, "No.", "assistant: No."),
    ({"tool_calls": [{"function": {"name": "find", "arguments": "7"}}]}, None, "call find(7)"),
]


@pytest.mark.parametrize(("message", "output", "actions"), REPLIES)
def test_the_reply_to_a_logged_chat_is_its_last_step(load, message, output, actions):
    chat, choices = [{"role": "user", "content": ASK}], [{"message": {"role": "assistant"} | message}]
    load([{"id": 1, "messages": chat, "choices": choices}])
    wrapped = {"id": 2, "request": {"messages": chat}, "response": {"choices": choices}}
    _, traces = load([wrapped], messages="request.messages")
    assert [(each.task, each.output, each.actions) for each in traces] == [(ASK, output, actions)] * 2


def test_the_choices_of_a_question_are_no_reply(load):
    assert load([{"question": ASK, "choices": ["Oslo", "Rome"]}])[1][0].output is None


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_event_with_no_body_adds_to_its_span_in_either_order(load, order):
    details = "gen_ai.client.inference.operation.details"
    events = [
        otlp_event(1, details, {}, **{"gen_ai.input.messages": parts("user", ASK)}),
        otlp_event(2, "retry", {}, attempt="2"),
    ]
    for event in events:
        del event["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["body"]
    _, [trace] = load([otlp([*BARE[:2], GENAI[2]]), *events][::order])
    assert (trace.task, trace.output) == (ASK, ANSWER) and FAULT in trace.actions


@pytest.mark.parametrize("kind", ["EMBEDDING", "EVALUATOR", "GUARDRAIL"])
def test_a_lone_embedding_or_evaluator_is_no_run(load, kind):
    lone = otlp([{"openinference.span.kind": kind, "input.value": "Some text"}], "cd" * 16)
    report, [trace] = load([otlp(GENAI), lone])
    assert (trace.task, report.not_runs, report.set_aside) == (ASK, 1, 0)
    observed = {"id": "e", "timestamp": TIME, "input": "Some text", "scores": []}
    with pytest.raises(InputError, match="holds no agent run"):
        load([observed | {"observations": [{"id": "o", "type": kind, "input": "Some text"}]}])


def test_a_judges_model_is_not_the_agent(load):
    judged = otlp([{"openinference.span.kind": "EVALUATOR"}, GENAI[0]], "cd" * 16)
    judged["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["parentSpanId"] = f"{1:016x}"
    report, [trace] = load([otlp(GENAI), judged])
    assert (trace.id, report.not_runs) == (TRACE, 1)


@pytest.mark.parametrize(
    "added", ["", "<system-reminder>Be brief.</system-reminder>", "<skill>Read.</skill>"]
)
def test_a_tag_that_the_user_typed_stays_in_the_request(load, added):
    asked = "Why does <skill> break the parser?"
    _, [trace] = load([{"type": "user", "sessionId": "s", "message": {"content": asked + added}}])
    assert trace.task == asked


def trajectory(*said, **first):
    steps = [{"source": ("user", "agent")[n % 2], "message": text} for n, text in enumerate(said)]
    return {"schema_version": "ATIF-v1.6", "session_id": "s", "steps": [steps[0] | first, *steps[1:]]}


@pytest.mark.parametrize("timed", [{}, {"timestamp": TIME}])
def test_trajectories_that_share_a_session_stay_apart_unless_one_goes_on(load, timed):
    load([trajectory("a", "b", **timed), trajectory("c", "d", **timed)])
    load([trajectory("a", "x", **timed)], "trial.jsonl")
    log = [trajectory("c", "d", **timed), trajectory("c", "e", is_copied_context=True)]
    _, traces = load(log, "longer.jsonl")
    assert sorted((each.task, each.output) for each in traces) == [("a", "b"), ("a", "x"), ("c", "e")]
