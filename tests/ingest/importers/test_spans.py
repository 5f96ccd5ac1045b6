"""Which span is believed about the request, a call and its result."""

import json

import pytest

from apexflow.core.errors import InputError
from tests.ingest.importers.logs import ANSWER, ASK, FAULT, NANOS, REPLY, TRACE, USER


def spans(*listed):
    """Each is its attributes. `parent` is the place of another."""
    return [
        {"traceId": TRACE, "spanId": f"s{at}", "startTimeUnixNano": NANOS + at * 10**9, "attributes": each}
        | ({"parentSpanId": f"s{each['parent']}"} if "parent" in each else {})
        for at, each in enumerate(listed)
    ]


def model(given, said, **more):
    messages = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([said])}
    return {"gen_ai.operation.name": "chat"} | messages | more


def tool(given, returned, id=None, name="find", **more):
    told = {"input.value": given and json.dumps(given), "output.value": returned, "gen_ai.tool.call.id": id}
    return {"gen_ai.tool.name": name} | told | more


def calls(*tags, name="find", ids="ab"):
    made = [{"id": id, "name": name, "args": {"tag": tag}} for id, tag in zip(ids, tags, strict=False)]
    return {"role": "assistant", "tool_calls": made}


def answer(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def turns(trace):
    """For each turn with calls, the arguments and the result of each."""
    results = {each.call_id: each.text for each in trace.messages if each.role == "tool"}
    assert len(results) == sum(each.role == "tool" for each in trace.messages)
    made = (each.calls for each in trace.messages if each.calls)
    return [[(call.arguments, results.get(call.id)) for call in turn] for turn in made]


BOTH = [USER, calls(7, 8), answer("a", "Oslo"), answer("b", "Rome")]
OSLO, ROME = ({"tag": 7}, "Oslo"), ({"tag": 8}, "Rome")
RUNS = {
    "id": [tool("?", "Rome", "b"), tool("?", "Oslo", "a")],
    "the id in the reply": [tool("?", json.dumps(each)) for each in BOTH[:1:-1]],
    "arguments": [tool({"tag": 8}, "Rome"), tool({"tag": 7}, "Oslo")],
    "keywords": [tool({"args": [], "kwargs": {"tag": 8}}, "Rome"), tool({"args": [7]}, "Oslo")],
    "order": [tool("7", "Oslo"), tool("8", "Rome")],
    "a start and an end": [tool("7", None), tool(None, "Oslo"), tool("8", None), tool(None, "Rome")],
}


@pytest.mark.parametrize("ids", ["ab", "aa", [None, None]])
@pytest.mark.parametrize("by", RUNS)
def test_the_models_calls_stay_one_turn_and_get_their_results_from_the_spans(load, by, ids):
    runs = RUNS["order" if "id" in by and ids != "ab" else by]
    _, [trace] = load(spans(model([USER], calls(7, 8, ids=ids)), *runs, model([USER], REPLY)))
    assert turns(trace) == [[OSLO, ROME]]


def test_a_span_gives_the_error_and_the_next_prompt_a_result_that_no_span_has(load):
    failed = tool("8", None, "b", **{"error.type": FAULT})
    _, [trace] = load(spans(model([USER], calls(7, 8)), failed, model(BOTH, REPLY)))
    assert turns(trace) == [[OSLO, ({"tag": 8}, f"error: {FAULT}")]]


def test_a_call_that_never_ran_does_not_take_the_result_of_its_retry(load):
    tries = model([USER], calls(7)), model([USER], calls(8, ids="b"))
    _, [trace] = load(spans(*tries, tool("8", "Rome")))
    assert turns(trace) == [[({"tag": 7}, None), ROME]]


def test_ids_may_repeat_in_each_turn(load):
    first, second = [calls(7), answer("a", "Oslo")], [calls(8), answer("a", "Rome")]
    asked = model([USER], first[0]), model([USER, *first], second[0]), model([USER, *first, *second], REPLY)
    _, [trace] = load(spans(*asked))
    assert [each.text for each in trace.steps] == ["", "Oslo", "", "Rome", ANSWER]


def test_a_tools_span_that_starts_before_the_models_gives_no_second_call(load):
    _, [trace] = load(spans(tool({"tag": 7}, "Oslo"), model([USER], calls(7))))
    assert turns(trace) == [[OSLO]]


def test_a_lone_call_to_a_model_has_the_calls_of_its_results(load):
    _, [trace] = load(spans(model(BOTH, REPLY)))
    assert (turns(trace), trace.output) == ([[OSLO, ROME]], ANSWER)


def test_a_subagents_turns_are_notes(load):
    inner = model([USER], calls(8, ids="b"), parent=1), tool("8", "Rome", parent=1)
    asked = model([USER], calls(7, name="ask")), tool("7", "Oslo", name="ask")
    _, [trace] = load(spans(*asked, *inner, model([USER], REPLY)))
    assert turns(trace) == [[OSLO]] and "in ask, result find: Rome" in trace.actions


def test_an_agent_that_is_served_as_a_tool_keeps_its_turns(load):
    inner = model([USER], calls(7), parent=0), tool("7", "Oslo", parent=0)
    _, [trace] = load(spans(tool(ASK, ANSWER, name="agent"), *inner))
    assert OSLO in turns(trace)[-1]


def test_a_chains_whole_input_counts_before_its_first_message(load):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, USER]
    first = {f"llm.input_messages.0.message.{name}": value for name, value in chat[0].items()}
    chain = {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"messages": chat})} | first
    _, [trace] = load(spans(chain, model(chat, REPLY, parent=0)))
    assert [each.text for each in trace.messages] == ["Hi", "Yes?", ASK, ANSWER] and trace.task == ASK


@pytest.mark.parametrize(
    ("given", "returned", "is_whole"),
    [
        ({"text": "Guten Tag", "target_lang": "ja"}, {"test": "HbA1c", "result": "6.1", "unit": "%"}, True),
        ({"question": "Which?", "options": ["A", "B"]}, {"title": "Hi", "content": "Body"}, True),
        ({"question": "Who?", "text": "A passage."}, {"result": "7", "unit": "kg"}, True),
        ({"input": ASK, "user_id": 7, "chat_history": []}, {"input": ASK, "output": ANSWER}, False),
        ({"question": ASK, "k": 4}, {"answer": ANSWER, "loop_step": 1, "context": ["A passage."]}, False),
        ({"input": ASK, "session_id": "s"}, {"result": ANSWER, "is_error": False, "created_at": "9"}, False),
        ({"query": ASK, "model": "big", "note": ""}, {"result": ANSWER, "documents": [{"a": 1}]}, False),
    ],
)
@pytest.mark.parametrize("has_grader", [False, True])
def test_fields_beside_the_words_are_kept_unless_they_are_about_the_run(
    load, given, returned, is_whole, has_grader
):
    root = {"input.value": json.dumps(given), "output.value": json.dumps(returned)}
    grader = model([USER | {"content": "Grade this."}], REPLY | {"content": "yes"}, parent=0)
    _, [trace] = load(spans(root, *[grader] * has_grader))
    read = [json.loads(each) if is_whole else each for each in (trace.task, trace.output)]
    assert read == ([given, returned] if is_whole else [ASK, ANSWER])


def test_a_request_may_be_a_keyword_argument(load):
    _, [trace] = load(spans({"input.value": json.dumps({"args": [], "kwargs": {"question": ASK, "n": 1}})}))
    assert trace.task == ASK


@pytest.mark.parametrize(("tag", "id"), [(7, "a"), (9, "z")], ids=["a retry", "a call of the program's own"])
def test_a_further_run_of_a_tool_takes_no_other_calls_place(load, tag, id):
    ran = [tool({"tag": 7}, "Oslo", "a"), tool({"tag": tag}, "Bern", id), tool({"tag": 8}, "Rome", "b")]
    _, [trace] = load(spans(model([USER], calls(7, 8)), *ran, model(BOTH, REPLY)))
    assert turns(trace) == [[OSLO, ROME], [({"tag": tag}, "Bern")]]


def test_what_the_user_says_between_two_replies_is_kept(load):
    asks, number = {"role": "assistant", "content": "Which tag?"}, {"role": "user", "content": "7"}
    _, [trace] = load(spans(model([USER], asks), model([USER, asks, number], REPLY)))
    assert [each.text for each in trace.messages] == [ASK, "Which tag?", "7", ANSWER]


def test_the_turns_of_one_conversation_share_a_group(load):
    _, [trace] = load(spans(model([USER], REPLY, **{"gen_ai.conversation.id": "c1"})))
    assert trace.group == "c1"


@pytest.mark.parametrize(("side", "why"), [("input", "limit on its length"), ("output", "cut short")])
def test_messages_that_the_exporter_cut_short_are_not_taken_for_text(load, side, why):
    whole, name = model([USER], REPLY), f"gen_ai.{side}.messages"
    with pytest.raises(InputError, match=why):
        load(spans(whole | {name: whole[name][:-5]}))


def test_a_tool_fails_by_its_own_status(load):
    failed = tool({"tag": 7}, "No such tag", "a", **{"gen_ai.tool.status": "error"})
    _, [trace] = load(spans(model([USER], calls(7)), failed))
    assert "result find: error" in trace.actions


def test_the_prompt_and_the_tools_may_be_on_the_agents_span(load):
    tools = json.dumps([{"name": "find", "description": "Finds a bag."}])
    agent = {
        "gen_ai.operation.name": "invoke_agent",
        "system_prompt": "Help.",
        "gen_ai.tool.definitions": tools,
    }
    _, [trace] = load(spans(agent, model([USER], REPLY, parent=0)))
    assert (trace.messages[0].text, len(trace.tools)) == ("Help.", 1)


def under(prompt, given, said):
    said = {"role": "assistant", "content": said} if isinstance(said, str) else said
    return model([{"role": "system", "content": prompt}, *given], said)


def test_a_classifier_before_the_agent_and_a_title_after_it_are_none_of_its_turns(load):
    agent = [under("Help.", [USER], calls(7)), under("Help.", [USER, calls(7), answer("a", "Oslo")], REPLY)]
    _, [trace] = load(spans(under("Sort.", [USER], "bags"), *agent, under("Name it.", [USER], "Lost bag")))
    assert [each.text for each in trace.messages] == ["Help.", ASK, "", "Oslo", ANSWER]


def test_a_call_that_writes_the_answer_for_the_agent_is_kept(load):
    _, [trace] = load(spans(under("Look.", [USER], calls(7)), under("Answer from: Oslo", [USER], REPLY)))
    assert trace.output == ANSWER


def test_a_reply_that_was_cut_short_does_no_harm_before_the_last(load):
    first = model([USER], calls(7)) | {"gen_ai.output.messages": '[{"role": "assis'}
    _, [trace] = load(spans(first, tool({"tag": 7}, "Oslo", "a"), model([USER], REPLY)))
    assert (turns(trace), trace.output) == ([[OSLO]], ANSWER)
