"""Model-written logs with the rarer parts of each format, in the shapes that their SDKs define."""

import json

from tests.ingest.importers.logs import ANSWER, ASK, NANOS, REPLY, TAG, TIME, TRACE, USER

ARGUMENTS, TEXT = json.dumps(TAG), {"type": "text", "text": ANSWER}
FOUND = f"call find({ARGUMENTS})\nresult find: OSL"
FAILED = f"call find({ARGUMENTS})\nresult find: error: lost"


def said(*parts):
    return [{"role": "assistant", "content": [*parts, TEXT]}]


def anthropic(use, result, content, **more):
    called = {"type": use, "id": "c", "name": "find", "input": TAG}
    return said(called, {"type": result, "tool_use_id": "c", "content": content, **more})


def vercel(kind, **more):
    part = {"type": kind, "toolCallId": "c", "input": TAG, **more}
    return [{"role": "assistant", "parts": [{"type": "step-start"}, part, TEXT]}]


def items(kind, reply=None, **fields):
    returned = [{"type": f"{kind}_output", "call_id": "c", **reply}] if reply else []
    return [{"type": kind, "call_id" if reply else "id": "c", **fields}, *returned, REPLY]


PAGE = {"type": "web_search_result", "url": "u", "encrypted_content": "x" * 300}
EXITED = {"stdout": "", "stderr": "no", "outcome": {"type": "exit", "exit_code": 1}}
CALLED = {"toolCallId": "c", "toolName": "find", "args": TAG}
# The messages after the request, and the steps before the answer.
TOOLS = {
    "mcp_tool_use": (anthropic("mcp_tool_use", "mcp_tool_result", [{"type": "text", "text": "OSL"}]), FOUND),
    "mcp_tool_result": (anthropic("mcp_tool_use", "mcp_tool_result", "lost", is_error=True), FAILED),
    "server_tool_use": (
        anthropic("server_tool_use", "web_search_tool_result", [PAGE]),
        f'call find({ARGUMENTS})\nresult find: [{{"encrypted_content": "...", "type": "web_search_result", '
        '"url": "u"}]',
    ),
    "a server's error": (
        anthropic("server_tool_use", "web_fetch_tool_result", {"type": "web_fetch_tool_result_error"}),
        f'call find({ARGUMENTS})\nresult find: error: {{"type": "web_fetch_tool_result_error"}}',
    ),
    "a kind to come": (anthropic("future_tool_use", "future_tool_result", "OSL"), FOUND),
    "mcp_call": (items("mcp_call", name="find", arguments=ARGUMENTS, output="OSL", error=None), FOUND),
    "a failed mcp_call": (items("mcp_call", name="find", arguments=ARGUMENTS, error="lost"), FAILED),
    "shell_call": (
        items("shell_call", {"output": [EXITED]}, action={"commands": ["ls"]}),
        f'call shell({{"commands": ["ls"]}})\nresult shell: error: {json.dumps([EXITED], sort_keys=True)}',
    ),
    "file_search_call": (
        items("file_search_call", queries=["bag"], results=[{"file_id": "f", "text": "OSL"}]),
        'call file_search({"queries": ["bag"]})\nresult file_search: OSL',
    ),
    "code_interpreter_call": (
        items("code_interpreter_call", code="1", outputs=[{"logs": "1", "type": "logs"}]),
        'call code_interpreter({"code": "1"})\nresult code_interpreter: [{"logs": "1", "type": "logs"}]',
    ),
    "apply_patch_call": (
        items("apply_patch_call", {"status": "failed", "output": "lost"}, operation={"path": "a"}),
        'call apply_patch({"path": "a"})\nresult apply_patch: error: lost',
    ),
    "computer_call": (
        items("computer_call", {"output": {"image_url": "data:image/png;base64," + "A" * 300}}, action=TAG),
        f'call computer({ARGUMENTS})\nresult computer: {{"image_url": "..."}}',
    ),
    "image_generation_call": (items("image_generation_call", result="AAAA"), "call image_generation()"),
    "a custom tool": (
        [
            {"role": "assistant", "tool_calls": [{"type": "custom", "custom": {"name": "a", "input": "b"}}]},
            REPLY,
        ],
        "call a(b)",
    ),
    "server_tool_call": (
        said(
            {"type": "server_tool_call", "id": "c", "name": "find", "server_tool_call": {"type": "f", **TAG}},
            {"type": "server_tool_call_response", "id": "c", "server_tool_call_response": "OSL"},
        ),
        FOUND,
    ),
    "tool-NAME": (vercel("tool-find", state="output-available", output="OSL"), FOUND),
    "dynamic-tool": (vercel("dynamic-tool", toolName="find", state="output-error", errorText="lost"), FAILED),
    "a denied call": (vercel("tool-find", state="output-denied", approval={"reason": "lost"}), FAILED),
    "a tool named result": (vercel("tool-result", state="input-available"), f"call result({ARGUMENTS})"),
    "tool-invocation": (
        said({"type": "tool-invocation", "toolInvocation": CALLED | {"state": "result", "result": "OSL"}}),
        FOUND,
    ),
    "calls among the parts and beside them": (
        [
            {"role": "assistant", "content": [{"type": "web_search_call"}, {"type": "tool_call", **CALLED}]}
            | {"tool_calls": [CALLED, {"name": "a"}]},
            REPLY,
        ],
        f"call web_search()\ncall find({ARGUMENTS})\ncall a()",
    ),
    "error-text": (
        [
            {"role": "assistant", "content": [{"type": "tool-call", **CALLED}]},
            {
                "role": "tool",
                "content": [
                    {"type": "tool-result", **CALLED, "output": {"type": "error-text", "value": "lost"}}
                ],
            },
            REPLY,
        ],
        FAILED,
    ),
    "executableCode": (
        said(
            {"executableCode": {"language": "PYTHON", "code": "1"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "lost"}},
        ),
        'call code_execution({"code": "1"})\nresult code_execution: error: lost',
    ),
}


def claude(*turns, **more):
    return [
        {"type": role, "sessionId": TRACE, "message": {"content": content}, **more} for role, content in turns
    ]


def codex(*texts, **more):
    asked = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": t} for t in texts]}
    payloads = [("session_meta", {"id": TRACE}), ("response_item", asked)]
    payloads.append(("response_item", {"type": "message", **REPLY}))
    return [{"type": sort, "payload": payload, **more} for sort, payload in payloads]


def command(name, arguments=""):
    return (
        f"<command-name>{name}</command-name>\n  <command-message>x</command-message>\n"
        f"  <command-args>{arguments}</command-args>"
    )


def assessment(name, **more):
    return {"assessment_name": name, "trace_id": f"tr-{TRACE}", "source": {"source_type": "CODE"}, **more}


def mlflow(*assessments):
    attributes = {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.spanInputs": json.dumps({"model": "m", "contents": ASK}),
        "mlflow.spanOutputs": json.dumps(ANSWER),
        "mlflow.chat.tokenUsage": '{"input_tokens": 10, "output_tokens": 2}',
    }
    span = {"trace_id": "q6urq6urq6urq6urq6urqw==", "span_id": "AAAAAAAAAAE=", "attributes": attributes}
    span |= {"start_time_unix_nano": NANOS, "end_time_unix_nano": NANOS + 3 * 10**9}
    return {"info": {"trace_id": f"tr-{TRACE}", "assessments": [*assessments]}, "data": {"spans": [span]}}


PLUGINS = "<recommended_plugins>\n- one\n</recommended_plugins>"
PERMISSIONS = [("user", command("/permissions")), ("user", ASK), ("assistant", ANSWER)]
MCP = TOOLS["mcp_tool_use"][0]
MISREAD = {
    "codex": codex(PLUGINS, ASK, timestamp=TIME),
    "claude-code": claude(*PERMISSIONS, timestamp=TIME),
    "claude-code with no times": claude(("user", ASK), ("assistant", MCP[0]["content"])),
    "messages with no id": [USER, *MCP],
    "items": [USER, *TOOLS["shell_call"][0]],
    "a chat": [{"messages": [USER, *MCP]}],
    "a request": [{"input": {"model": "m", "contents": ASK}, "output": ANSWER}],
    "mlflow": [mlflow(assessment("correctness", feedback={"value": False}))],
}
"""Logs that the released versions read in another way."""
