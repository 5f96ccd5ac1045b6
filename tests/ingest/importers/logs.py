"""One made-up run in every format: the user asks for a bag, a tool fails, and the agent says so."""

import json

ASK, ANSWER, FAULT, TAG = "Where is my bag?", "I cannot find it.", "no such tag", {"tag": 7}
TRACE, TIME, NANOS = "ab" * 16, "2025-03-01T10:00:00Z", 1_740_823_200 * 10**9
USER, REPLY = {"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}


def parts(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


GENAI = [
    {"gen_ai.operation.name": "chat", "gen_ai.input.messages": parts("user", ASK)},
    {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "find",
        "gen_ai.tool.call.arguments": json.dumps(TAG),
    },
    {"gen_ai.operation.name": "chat", "gen_ai.output.messages": parts("assistant", ANSWER)},
]
OPENINFERENCE = [
    {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": ASK,
    },
    {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": json.dumps(TAG)},
    {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": ANSWER},
]


def listed(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def otlp(spans, trace=TRACE):
    written = [
        {
            "traceId": trace,
            "spanId": f"{n + 1:016x}",
            "name": "span",
            "startTimeUnixNano": str(NANOS + n * 10**9),
        }
        | {"attributes": listed(each), "status": {"code": 2, "message": FAULT} if n == 1 else {}}
        for n, each in enumerate(spans)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": written}]}]}


def otlp_event(span, name, body, **attributes):
    record = {"traceId": TRACE, "spanId": f"{span:016x}", "eventName": name, "attributes": listed(attributes)}
    record |= {"timeUnixNano": str(NANOS), "body": {"kvlistValue": {"values": listed(body)}}}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def jaeger(spans):
    failed = {"error": True, "otel.status_description": FAULT}
    written = [
        {"traceID": TRACE, "spanID": str(n), "operationName": "span", "startTime": NANOS // 1000 + n}
        | {
            "tags": [
                {"key": key, "value": value} for key, value in (each | (failed if n == 1 else {})).items()
            ]
        }
        for n, each in enumerate(spans)
    ]
    return {"data": [{"traceID": TRACE, "spans": written}]}


def console(spans):
    return [
        {"name": "span", "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{n}"}, "attributes": each}
        | {"start_time": TIME, "status": {"status_code": "ERROR" if n == 1 else "OK", "description": FAULT}}
        for n, each in enumerate(spans)
    ]


def phoenix(spans):
    return [
        {"name": "span", "context.trace_id": TRACE, "context.span_id": str(n), "start_time": TIME}
        | {"status_code": "ERROR" if n == 1 else "OK", "status_message": FAULT}
        | {f"attributes.{key}": value for key, value in each.items()}
        for n, each in enumerate(spans)
    ]


OBSERVATIONS = [
    {"id": "a", "type": "GENERATION", "input": json.dumps([USER])},
    {"id": "b", "type": "TOOL", "name": "find", "input": TAG, "level": "ERROR", "status_message": FAULT},
    {"id": "c", "type": "GENERATION", "output": REPLY},
]
ROOT = {"id": TRACE, "run_type": "chain", "start_time": TIME, "inputs": {"question": ASK}}
TOOL = {"id": "t", "run_type": "tool", "name": "find", "start_time": TIME, "inputs": TAG}
TOOL |= {"error": f"{FAULT}\n\nTraceback (most recent call last): ..."}
USE = {"type": "tool_use", "id": "c", "name": "find", "input": TAG}
FAILED = {"type": "tool_result", "tool_use_id": "c", "content": FAULT, "is_error": True}
CALL = {"call_id": "c", "name": "find", "arguments": json.dumps(TAG)}
CLAUDE = [
    ("user", "<command-name>/clear</command-name>"),
    ("user", f"<system-reminder>Be brief.</system-reminder>{ASK}"),
    ("assistant", [USE]),
    ("user", [FAILED]),
    ("assistant", ANSWER),
]
CODEX = [
    {"type": "message", "role": "user", "content": "<environment_context>/home</environment_context>"},
    {"type": "message", **USER},
    {"type": "function_call", **CALL},
    {"type": "function_call_output", "call_id": "c", "output": f"error: {FAULT}"},
    {"type": "message", **REPLY},
]
CHAT = [USER, {"role": "assistant", "content": [USE]}, {"role": "user", "content": [FAILED]}, REPLY]
GEMINI_CALL = {
    "name": "find",
    "args": TAG,
    "result": [{"functionResponse": {"name": "find", "response": f"error: {FAULT}"}}],
}
OPENCODE = [
    ("user", {"type": "text", "text": ASK}),
    ("assistant", {"type": "tool", "tool": "find", "state": {"input": TAG, "error": FAULT}}),
    ("assistant", {"type": "text", "text": ANSWER}),
]
ATIF = [
    {"source": "system", "message": "Be brief.", "timestamp": TIME},
    {"source": "user", "message": ASK},
    {"source": "agent", "tool_calls": [{"tool_call_id": "c", "function_name": "find", "arguments": TAG}]}
    | {"observation": {"results": [{"source_call_id": "c", "content": f"error: {FAULT}"}]}},
    {"source": "agent", "message": ANSWER},
]
BARE = [{"gen_ai.operation.name": "chat"}, GENAI[1], {"gen_ai.operation.name": "chat"}]

LOGS = {
    "otel: GenAI in OTLP": [otlp(GENAI)],
    "otel: OpenInference in OTLP": [otlp(OPENINFERENCE)],
    "otel: content as log events": [
        otlp_event(1, "gen_ai.user.message", {"content": ASK}),
        otlp(BARE),
        otlp_event(3, "gen_ai.choice", {"message": json.dumps(REPLY)}),
    ],
    "otel: Jaeger": [jaeger(GENAI)],
    "otel: the console exporter": console(GENAI),
    "otel: Phoenix": phoenix(OPENINFERENCE),
    "langfuse: observations": [each | {"trace_id": TRACE, "start_time": TIME} for each in OBSERVATIONS],
    "langfuse: the API": [
        {"id": TRACE, "timestamp": TIME, "input": {"query": ASK}, "output": ANSWER, "scores": []}
        | {"observations": [OBSERVATIONS[1] | {"startTime": TIME}]}
    ],
    "langsmith: a tree": [ROOT | {"outputs": {"answer": ANSWER}, "child_runs": [TOOL]}],
    "langsmith: post and patch": [
        ROOT,
        TOOL | {"parent_run_id": TRACE, "dotted_order": f"1Z{TRACE}.2Zt"},
        {"id": TRACE, "dotted_order": f"1Z{TRACE}", "outputs": {"output": ANSWER}},
    ],
    "langsmith: the command line": [
        {"run_id" if name == "id" else name: value for name, value in run.items()} | {"trace_id": TRACE}
        for run in (ROOT | {"outputs": {"answer": ANSWER}}, TOOL | {"parent_run_id": TRACE})
    ],
    "claude-code": [
        {"type": role, "sessionId": TRACE, "timestamp": TIME, "message": {"content": content}}
        for role, content in CLAUDE
    ],
    "codex": [
        {"type": "session_meta", "timestamp": TIME, "payload": {"id": TRACE}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": ASK}},
        *({"type": "response_item", "payload": item} for item in CODEX),
    ],
    "atif": [{"schema_version": "ATIF-v1.4", "session_id": TRACE, "steps": ATIF}],
    "pi": [
        {"type": "session", "id": TRACE, "timestamp": TIME},
        *({"type": "message", "message": m} for m in CHAT),
    ],
    "openhands": [
        {"kind": "MessageEvent", "timestamp": TIME, "llm_message": USER},
        {"kind": "ActionEvent", "id": "c", "tool_name": "find", "action": TAG},
        {"kind": "AgentErrorEvent", "action_id": "c", "error": FAULT},
        {"kind": "MessageEvent", "llm_message": REPLY},
    ],
    "session: Gemini CLI": [
        {"sessionId": TRACE, "projectHash": "p", "startTime": TIME},
        {"id": "1", "type": "user", "content": [{"text": ASK}]},
        {"id": "2", "type": "gemini", "content": ""},
        {"id": "2", "type": "gemini", "content": "", "toolCalls": [GEMINI_CALL]},
        {"id": "3", "type": "gemini", "content": ANSWER},
    ],
    "session: OpenCode": [
        {"info": {"id": TRACE, "time": {"created": NANOS // 10**6}}}
        | {"messages": [{"info": {"role": role}, "parts": [part]} for role, part in OPENCODE]}
    ],
    "messages": [message | {"Conversation ID": TRACE, "created_at": TIME} for message in CHAT],
    "records": [{"id": TRACE, "timestamp": TIME, "messages": CHAT}],
}
