import pytest

from apexflow.core.chat import ChatMessage, joined, split
from apexflow.files.conversation import columns_of
from apexflow.files.transcript import steps_of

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
    columns = columns_of(steps_of(chat))
    del columns["chat"]
    assert columns == {
        "task": "Where is\nmy bag?",
        "actions": 'call find({"tag": 7})\nresult find: OSL\nassistant: In Oslo.',
        "output": "In\nOslo.",
    }


def test_a_greeting_before_the_request_is_not_the_output():
    chat = [{"from": "gpt", "value": "Hello"}, {"from": "human", "value": "Help"}]
    columns = columns_of(steps_of(chat))
    assert (columns["task"], columns["actions"], columns["output"]) == ("Help", None, None)


@pytest.mark.parametrize("chat", CHATS.values(), ids=CHATS)
def test_every_dialect_gives_the_same_messages_in_openais_form(chat):
    messages = [each for each in joined(steps_of(chat)) if each.role != "system"]
    assert [each.to_openai() for each in messages] == [
        ASK,
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c", "type": "function", "function": CALL}],
        },
        {"role": "tool", "content": "OSL", "name": "find", "tool_call_id": "c"},
        ANSWER,
    ]
    assert [ChatMessage.from_openai(each.to_openai()) for each in messages] == messages
    assert messages[1].calls[0].arguments == {"tag": 7}


def test_calls_made_together_stay_one_turn_and_get_ids_that_their_results_answer():
    calls = [{"functionCall": {"name": name, "args": {"n": 1}}} for name in "ab"]
    results = [{"functionResponse": {"name": name, "response": {"ok": 1}}} for name in "ba"]
    steps = steps_of(
        [{"role": "model", "parts": [{"text": "Wait."}, *calls]}, {"role": "user", "parts": results}]
    )
    turn, second, first = messages = joined(steps)
    assert turn.text == "Wait." and first.call_id != second.call_id
    assert [call.id for call in turn.calls] == [first.call_id, second.call_id]
    assert [step.line for step in split(messages)] == [step.line for step in steps]
