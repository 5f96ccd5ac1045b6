"""Every kind of call, and what is and is not the user's request."""

import json

import pytest

from apexflow.core.settings.traces import TraceSettings
from apexflow.core.trace import Logged, Trace, name_of
from apexflow.ingest.mapping import FieldMap
from apexflow.ingest.reading import Reading
from apexflow.ingest.tally import ReadCounts
from apexflow.report.ingest import ingest_page
from apexflow.store.traces import staging
from tests.ingest.importers.logs import ANSWER, ASK, GENAI, LOGS, REPLY, TIME, TRACE, USER, otlp
from tests.ingest.importers.odd_logs import ARGUMENTS, MISREAD, PLUGINS, TOOLS, claude, codex, command, said


@pytest.fixture
def read(tmp_path):
    """As `load`, without the store."""

    def read(log):
        (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
        [logged] = Reading(FieldMap({}), TraceSettings(), None, None, tally := ReadCounts()).traces([path])
        tally.close()
        assert not tally.set_aside
        return logged.trace

    return read


HOLDERS = {
    "a chat": lambda turns: [{"messages": [USER, *turns]}],
    "a message a row": lambda turns: [USER, *turns],
    "a response": lambda turns: [{"input": ASK, "response": {"output": turns}}],
    "a span": lambda turns: [otlp([GENAI[0] | {"gen_ai.output.messages": json.dumps(turns)}])],
}


@pytest.mark.parametrize("kind", TOOLS)
def test_every_kind_of_call_is_a_step_wherever_it_is_logged(read, kind):
    turns, steps = TOOLS[kind]
    for holder, log in HOLDERS.items():
        trace = read(log(turns))
        assert trace.actions == f"{steps}\nassistant: {ANSWER}", holder
        assert (trace.task, trace.output) == (ASK, ANSWER), holder
        called = {call.id for each in trace.messages for call in each.calls}
        assert {each.call_id for each in trace.messages if each.role == "tool"} <= called


def test_a_part_of_an_unknown_type_is_kept_and_counted(load):
    odd, image = {"type": "hologram", "to": "ann@example.com"}, {"type": "image", "source": {}}
    asked = {"role": "user", "content": [{"type": "text", "text": ASK}, odd, image]}
    chats = [[asked, *said(odd)], [USER, {"type": "teleport", "id": "t"}, REPLY]]
    report, traces = load([{"id": n, "messages": chat} for n, chat in enumerate(chats)])
    assert report.unknown_parts == {"hologram": 2, "teleport": 1}
    assert "Kept 3 parts of an unknown type, as JSON: hologram (2), teleport (1)." in ingest_page(report)
    assert [(each.task, each.output) for each in traces] == [(ASK, ANSWER)] * 2
    assert 'unknown part hologram: {"to": "[email]", "type": "hologram"}' in traces[0].actions


def test_an_answer_that_only_resembles_a_call_stays_an_answer(read):
    answer = {"model": "Civic", "type": "sales_call"}
    trace = read([{"input": ASK, "output": answer}])
    assert (trace.output, trace.actions, trace.model) == (json.dumps(answer), None, None)


def test_vercel_spans_give_their_object_and_their_calls(read):
    span = {"ai.operationId": "ai.generateObject", "ai.prompt": json.dumps({"prompt": ASK})}
    made = '{"answer": "Oslo", "sure": true}'
    assert read([otlp([span | {"ai.response.object": made}])]).output == made
    calls = json.dumps([{"toolCallId": "c", "toolName": "find", "input": ARGUMENTS}])
    step = span | {"ai.operationId": "ai.generateText.doGenerate", "ai.response.toolCalls": calls}
    assert read([otlp([step])]).actions == f"call find({ARGUMENTS})"


ADDED = [
    PLUGINS,
    f"{PLUGINS}\n# AGENTS.md instructions for /src\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>",
    '<codex_internal_context source="goal">\nGo on.\n</codex_internal_context>',
    "<external_page>Text</external_page>",
    '<hook_prompt hook_run_id="1">Retry.</hook_prompt>',
    "<subagent_notification>{}</subagent_notification>",
    "<permissions instructions>Ask.</permissions instructions>",
    "<image name=[Image #1]>\n</image>",
    "Warning: apply_patch was requested via shell. Use the apply_patch tool instead of exec_command.",
    "# Files mentioned by the user:\n\n## a.py: /a.py\n\n## My request for Codex:",
    "<session_context>\nThis is the Gemini CLI.\n</session_context>",
    "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>",
]
TYPED = [
    "<recommended_plugins> shows up in my log. Why?",
    "<recommended_plugins>x</recommended_plugins> breaks my parser",
    "Why is <skill>x</skill> dropped?",
    "Parse this:\n```\n<environment_context>x</environment_context>\n```",
    "<div>Hello</div>",
    "<b>Why</b> does my log say <command-name>/clear</command-name>?",
    "/etc/hosts is wrong",
    "/tmp is full",
    "# AGENTS.md instructions are ignored. Why?",
]


@pytest.mark.parametrize("added", ADDED)
def test_what_the_program_adds_is_not_the_request(read, added):
    assert read(codex(added, ASK)).task == ASK
    assert read(claude(("user", added), ("user", ASK))).task == ASK


@pytest.mark.parametrize("typed", TYPED)
def test_what_the_user_typed_is_the_request(read, typed):
    assert read(codex(PLUGINS, typed)).task == typed
    header, *turns = LOGS["session: Gemini CLI"]
    assert read([header, {"id": "0", "type": "user", "content": typed}, *turns]).task == typed
    assert read(claude(("user", typed), ("user", "Well?"), ("assistant", ANSWER))).task == typed


def test_a_command_is_the_request_only_if_the_agent_answers_it(read):
    printed = ("user", "<local-command-stdout>Done</local-command-stdout>")
    local = [("user", command("/permissions")), ("user", command("/a-new-one", "on")), printed]
    trace = read(claude(*local, ("user", ASK), ("assistant", ANSWER), *local))
    assert (trace.task, trace.actions) == (ASK, f"assistant: {ANSWER}")
    log = claude(*local, ("user", command("/review", "12"))) + claude(("user", "Review it."), isMeta=True)
    assert read(log + claude(("assistant", ANSWER))).task == "/review 12"
    header, *turns = LOGS["session: Gemini CLI"]
    assert read([header, {"id": "0", "type": "user", "content": "/stats model"}, *turns]).task == ASK


REQUESTS = [
    {"model": "m", "contents": ASK, "config": {"system_instruction": "Be kind."}},
    {"contents": [{"parts": [{"text": ASK}]}], "systemInstruction": {"parts": [{"text": "Be kind."}]}},
    {"model": "m", "contents": [ASK, {"inline_data": {}}], "system_instruction": "Be kind."},
    {"model": "m", "input": ASK, "instructions": "Be kind.", "service_tier": "flex"},
    {"model": "m", "prompt": ASK, "system": "Be kind.", "stream": False},
    {"model": "m", "prompt": f"Be kind.\n\nHuman: {ASK}\n\nAssistant:", "max_tokens_to_sample": 9},
    {"message": ASK, "preamble": "Be kind.", "chat_history": []},
    {"modelId": "m", "body": json.dumps({"inputText": ASK, "system": "Be kind."})},
    {"custom_id": "1", "params": {"model": "m", "system": "Be kind.", "messages": [USER]}},
    {"key": "1", "request": {"contents": {"parts": [{"text": ASK}]}, "system_instruction": "Be kind."}},
]


@pytest.mark.parametrize("given", REQUESTS)
def test_a_providers_whole_request_gives_its_words(read, given):
    span = otlp([{"openinference.span.kind": "LLM", "input.value": json.dumps(given)}])
    for log in ({"input": given}, {"input": json.dumps(given)}, span):
        trace = read([log])
        assert (trace.task, trace.messages[0].text) == (ASK, "Be kind.")


def test_a_record_may_itself_be_a_request_and_a_tasks_own_fields_are_none(read):
    assert read([{"id": 1, "model": "m", "contents": ASK, "response": ANSWER}]).task == ASK
    own = {"model": "Civic", "prompt": ASK, "year": 2020}
    assert read([{"input": own}]).task == json.dumps(own)


RELEASED_KEYS = {
    "codex": (7189002604767589332, 1258437905822191968),
    "claude-code": (8692775489282304235, 6412891042184320490),
    "claude-code with no times": (2246710347118067976, 6472090518747200969),
    "messages with no id": (1923555478217647666, 1923555478217647666),
    "items": (1923555478217647666, 1923555478217647666),
    "a chat": (2285691089168549288, 703051031493657563),
    "a request": (6883869635876324745, 2950380959218076752),
    "mlflow": (7657140193027269883, 3977803816984058424),
}
"""`record` and `run`, as the released versions made them."""


@pytest.mark.parametrize("name", MISREAD)
def test_a_trace_that_a_released_version_misread_is_corrected_and_not_doubled(load, store, name):
    record, run = RELEASED_KEYS[name]
    has_id = name.startswith(("codex", "claude", "mlflow"))
    old = Trace(id=TRACE if has_id else name_of(record), task="misread", input_hash="0", timestamp=TIME)
    with staging([Logged(old, record, run, has_id, reading=1)]) as staged:
        store.traces.merge(staged)
    report, [trace] = load(MISREAD[name])
    assert (report.added, report.updated, trace.id, trace.task) == (0, 1, old.id, ASK)
