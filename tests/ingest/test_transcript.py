import json

import pytest

from apexflow.ingest.transcript import read_transcript

ASK = {"role": "user", "content": "Where is\nmy bag?"}
ANSWER = {"role": "assistant", "content": "In\nOslo."}
CALL = {"name": "find", "arguments": '{"tag": 7}'}
CHATS = {
    "openai": [
        {"role": "system", "content": "Be kind."},
        ASK,
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": CALL}]},
        {"role": "tool", "tool_call_id": "c", "content": "OSL"},
        ANSWER,
    ],
    "responses": [
        {"role": "developer", "content": "Be kind."},
        {"role": "user", "content": [{"type": "input_text", "text": ASK["content"]}]},
        {"type": "function_call", "call_id": "c", **CALL},
        {"type": "function_call_output", "call_id": "c", "output": "OSL"},
        ANSWER,
    ],
    "anthropic": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c", "name": "find", "input": {"tag": 7}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "OSL"}]},
        ANSWER,
    ],
    "langchain": [
        {"type": "human", "content": ASK["content"]},
        {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "find", "args": {"tag": 7}}]},
        {"type": "tool", "tool_call_id": "c", "content": "OSL"},
        {"type": "ai", "content": ANSWER["content"]},
    ],
}


@pytest.mark.parametrize("chat", CHATS.values(), ids=CHATS)
def test_every_dialect_gives_the_same_steps(chat):
    assert read_transcript(chat) == {
        "task": "Where is\nmy bag?",
        "actions": 'call find({"tag": 7})\nresult find: OSL\nassistant: In Oslo.',
        "output": "In\nOslo.",
    }


def test_a_greeting_before_the_request_is_not_the_output():
    chat = [{"from": "gpt", "value": "Hello"}, {"from": "human", "value": "Help"}]
    assert read_transcript(json.dumps(chat)) == {"task": "Help", "actions": None, "output": None}
