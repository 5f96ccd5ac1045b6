"""Tables with one message a row."""

import pytest

from apexflow.core.errors import InputError


@pytest.fixture
def table(tmp_path, load):
    def table(text, **mapping):
        (path := tmp_path / "chat.csv").write_text(text)
        report, traces = load(path, **mapping)
        return report, [(each.id, each.task, each.output) for each in traces]

    return table


TWO = "{},role,content\n1,user,a\n2,user,b\n1,assistant,A\n2,assistant,B\n"
APART = [("1", "a", "A"), ("2", "b", "B")]


@pytest.mark.parametrize("name", ["Conversation", "conv_id", "Ticket ID", "dialogue_id"])
def test_conversations_are_kept_apart(table, name):
    assert table(TWO.format(name))[1] == APART


@pytest.mark.parametrize("name", ["id", "case_id"])
def test_an_unknown_id_that_divides_the_rows_must_be_named(table, name):
    with pytest.raises(InputError, match=f"several conversations.*--map id={name}"):
        table(TWO.format(name))
    assert table(TWO.format(name), id=name)[1] == APART


def test_the_rows_may_be_declared_one_conversation(table):
    assert [run[1:] for run in table(TWO.format("turn_id"), id="")[1]] == [("a", "B")]


def test_messages_are_put_in_the_order_of_their_times(table):
    rows = ["2025-03-01 10:01,assistant,B", "2025-03-01 10:00,assistant,A", "2025-03-01 10:00,user,a"]
    assert [run[1:] for run in table("\n".join(["sent_at,role,content", *rows]))[1]] == [("a", "B")]


def test_dates_follow_the_files_order_of_day_and_month(store, table):
    rows = "chat_id,date,role,content\n1,01/02/2025,user,a\n"
    with pytest.raises(InputError, match="day or the month first"):
        table(rows)
    table(rows + "2,13/02/2025,user,b\n")
    assert store.traces.fetch(["1"])[0].timestamp.month == 2


def test_a_role_that_may_be_either_party_is_not_guessed_at(table):
    rows = ["1,Visitor,a", "1,Support,A", "1,note,x", "2,Ann,b", "2,bot,B", "2,user,c", "3,user,d", "3,Bo,D"]
    report, runs = table("\n".join(["chat_id,role,content", *rows]))
    assert (runs, report.set_aside) == ([("1", "a", "A")], 2)
    assert "the role 'ann' is not known" in report.problems[0]


@pytest.mark.parametrize("names", ["tool_calls,tool_call_id", "Tool Calls,Tool_Call_ID"])
def test_the_columns_of_calls_are_found_however_they_are_typed(store, table, names):
    calls = '"[{""id"": ""7"", ""name"": ""refund"", ""arguments"": {}}]"'
    rows = ["1,user,a,,", f"1,assistant,,{calls},", "1,tool,done,,7", "1,assistant,A,,"]
    table("\n".join([f"chat_id,role,content,{names}", *rows]))
    assert "call refund()\nresult refund: done" in store.traces.fetch(["1"])[0].actions


@pytest.mark.parametrize(
    ("names", "later", "earlier"),
    [("Turn", "10", "9"), ("Date,Time", "2025-03-01,1:05 PM", "2025-03-01,11:59 AM")],
)
def test_other_columns_order_the_messages_that_their_dates_do_not(table, names, later, earlier):
    rows = f"chat_id,{names},role,content\n1,{later},assistant,A\n1,{earlier},user,a"
    assert table(rows)[1] == APART[:1]


@pytest.mark.parametrize("way", [1, -1])
def test_a_chat_within_one_minute_of_a_table_with_the_newest_first(table, way):
    rows = [*["2,10:05,assistant,B", "2,10:05,user,b"][::way], "1,10:01,assistant,A", "1,10:00,user,a"]
    text = "\n".join(["chat_id,sent_at,role,content", *rows]).replace(",10:", ",2025-03-01 10:")
    assert table(text)[1] == APART


def test_a_message_that_two_exports_hold_is_kept_once(store, table):
    rows = "1,m1,user,a,\n1,m2,assistant,A,{}\n"
    table("chat_id,message_id,role,content,outcome\n" + rows.format(0) + rows.format(""))
    [trace] = store.traces.fetch(["1"])
    assert ([each.text for each in trace.messages], trace.outcome) == (["a", "A"], 0)


def test_an_id_that_a_spreadsheet_has_rounded_is_set_aside(table):
    report, runs = table(TWO.format("chat_id").replace("2,", "2.15469E+14,"))
    assert runs == APART[:1] and "rounded this id" in report.problems[0]


def test_a_call_may_have_a_column_for_its_name_and_one_for_its_arguments(store, table):
    rows = ["1,user,a,,", '1,assistant,,refund,"{""order"": 7}"', "1,tool,done,refund,", "1,assistant,A,,"]
    table("\n".join(["chat_id,role,content,tool_name,tool_args", *rows]))
    assert 'call refund({"order": 7})\nresult refund: done' in store.traces.fetch(["1"])[0].actions


def test_the_owner_is_told_of_a_chat_that_two_exports_cut_in_two(table):
    head = "chat_id,sent_at,role,content\n"
    assert table(head + "1,2025-03-01,user,a\n1,2025-03-01,assistant,A")[0].renamed == 0
    assert table(head + "1,2025-03-02,user,b\n1,2025-03-02,assistant,B")[0].renamed == 1
