import json

import pyarrow.parquet as pq
import pytest

from apexflow.core.trace import USAGE_FIELDS, Trace
from tests.world import write_jsonl

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "pay", "description": "Pays.", "parameters": SCHEMA}}


def chat(result="Paid.\nThank you.", arguments='{"id":7}'):
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    return [
        {"role": "system", "content": "Be kind.\nBe brief."},
        {"role": "assistant", "content": 'Hello, "Zoë".'},
        {"role": "user", "content": "Pay my bill."},
        {"role": "assistant", "content": "One moment.", "tool_calls": [call]},
        {"role": "tool", "content": result, "name": "pay", "tool_call_id": "c"},
        {"role": "assistant", "content": "Done."},
    ]


def as_an_earlier_version_wrote(store):
    later = ["group", "messages", "tools", "steps_at", "chat_key", *USAGE_FIELDS]
    store.traces.parts.listing.path.unlink()
    for path in store.traces.folder.glob("0*.parquet"):
        pq.write_table(pq.read_table(path).drop_columns(later), path)


@pytest.mark.parametrize(
    "record",
    [
        {"messages": chat(), "tools": [TOOL]},
        {"input": {"messages": chat(), "tools": [TOOL]}},
        {"messages": chat()[:-1], "functions": [TOOL["function"]], "response": "Done."},
        {
            "system": chat()[0]["content"],
            "messages": chat()[1:],
            "tools": [{"name": "pay", "description": "Pays.", "input_schema": SCHEMA}],
        },
    ],
)
def test_the_view_holds_the_chat_and_its_tools_as_openai_writes_them(take, held, record):
    take([record])
    assert [[*map(json.loads, row)] for row in held("messages, tools")] == [[chat(), [TOOL]]]


def test_fields_that_only_share_a_name_are_no_prompt_and_no_tools(take, held):
    take([{"task": "Pay.", "system": "CRM", "tools": ["pay", {"name": "pay", "arguments": {}}]}])
    assert held("messages ->> '$[0].role', tools") == [["user", None]]


def test_messages_hide_all_that_actions_hides_and_arguments_stay_json(take, store):
    hidden = chat(
        "password:\n\thunter22 for jo@example.com", '{"card": 4111111111111111, "api_key": "abcdefg"}'
    )
    hidden[0]["content"] = "Write to jo@example.com."
    take([{"id": "a", "messages": hidden, "tools": [{"name": "pay", "description": "Ask jo@example.com"}]}])
    [trace] = store.traces.fetch(["a"])
    assert not any(secret in trace.model_dump_json() for secret in ("hunter22", "jo@", "4111", "abcdefg"))
    assert trace.messages[3].calls[0].arguments == {"card": "[card]", "api_key": "[secret]"}


def test_any_hidden_number_leaves_the_arguments_json(take, store):
    take([{"id": "a", "messages": chat("Pay.", '{"ssn": 123456789}')}])
    assert store.traces.fetch(["a"])[0].messages[3].calls[0].arguments == {"ssn": "[ssn]"}


def test_free_text_is_read_as_a_conversation():
    actions = 'Thinking.\ncall pay({"id": 7})\nresult pay: Paid.'
    trace = Trace(id="a", task="Pay.", input_hash="", actions=actions, output="Done.")
    asked, note, called, result, reply = trace.conversation
    assert (asked.text, note.text, result.text, reply.text) == ("Pay.", "Thinking.", "Paid.", "Done.")
    assert (called.calls[0].arguments, called.calls[0].id) == ({"id": 7}, result.call_id)
    assert "\n".join(step.line for step in trace.steps) == actions


def test_all_that_was_said_can_be_sealed_but_the_system_prompt(take, store):
    take([{"id": "a", "messages": chat()}])
    texts = [*store.traces.fetch(["a"])[0].texts()]
    assert 'Hello, "Zoë".' in texts and not any("Be kind" in text for text in texts)


def test_a_log_read_again_fills_in_the_messages_once_and_undoes_no_later_score(take, held, store):
    log = [{"id": name, "messages": chat(), "lesson": "Own."} for name in "ab"]
    take(log)
    take([{"id": "b", "outcome": 0, "lesson": "Later."}])
    as_an_earlier_version_wrote(store)
    assert held("messages") == [[None], [None]]
    assert [(each["added"], each["updated"]) for each in (take(log), take(log))] == [(0, 1), (0, 0)]
    assert held("id, lesson, messages IS NULL") == [["a", "Own.", False], ["b", "Later.", True]]


def test_forget_searches_what_was_said_and_rewrites_earlier_files(take, run, held, store):
    take([{"id": "old", "task": 'Greet "Zoë".'}, {"id": "kept", "task": "Other."}])
    as_an_earlier_version_wrote(store)
    take([{"id": "new", "messages": chat()}])
    assert run("forget", "--containing", '"zoë"', "--json").json["traces"] == ["new", "old"]
    assert held("id") == [["kept"]]


@pytest.mark.parametrize(("options", "is_told"), [((), True), (("--map", "id=conversation_id"), False)])
def test_the_owner_is_told_that_chats_with_no_id_cannot_be_seen_to_grow(store, run, options, is_told):
    chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    log = write_jsonl(store.workspace / "chats.jsonl", [{"conversation_id": "c1", "messages": chat}])
    assert ("--map id=FIELD" in " ".join(run("ingest", log, *options).out.split())) == is_told


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


@pytest.mark.parametrize(("outcome", "kept"), [(0, 0), (1, None)])
def test_a_chat_that_goes_on_after_its_score_keeps_only_a_failure(take, held, outcome, kept):
    take([{"id": "a", "messages": turns("Hi", "Hello"), "outcome": outcome}])
    take([{"id": "a", "messages": turns("Hi", "Hello", "Refund it.", "I cannot.")}])
    assert held("outcome") == [[kept]]


def test_a_reply_that_was_rated_a_failure_is_no_step_of_the_good_chat_that_follows(take, run, store):
    said = ("Can I return a helmet?", "No.", "Your site says so.", "Sorry, you can.")
    take([{"messages": turns(*said[:2]), "outcome": 0}, {"messages": turns(*said), "outcome": 1}])
    assert run("tasks", "--from-traces", "--steps").status == 0
    rows = (store.workspace / "tasks.jsonl").read_text().splitlines()
    assert [json.loads(row)["expected"] for row in rows] == [said[-1]]


@pytest.mark.parametrize(("cost", "read"), [("0,250", 0.25), ("1,5", 1.5), ("1,500", None)])
def test_a_cost_may_have_a_decimal_comma(take, held, cost, read):
    take(f"task;cost\nPay.;{cost}\n")
    assert held("cost") == [[read]]
