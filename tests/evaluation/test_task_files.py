import json
from datetime import date

import pandas as pd
import pytest
from openpyxl import Workbook

from apexflow.core.errors import InputError
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.evaluation.task_file import read_task_file
from tests.world import write_jsonl

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
CHAT += [{"role": "user", "content": "Help"}]


def read(path, **keys):
    return sorted(read_task_file(path.parent, path, "d", DomainSettings(**keys)), key=lambda task: task.id)


@pytest.fixture
def jsonl(tmp_path):
    return lambda *rows, **keys: read(write_jsonl(tmp_path / "tasks.jsonl", rows), **keys)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
@pytest.mark.parametrize("given", ["Größe, bitte", {"subject": "Late", "count": 2}, CHAT])
def test_text_fields_and_chats_are_read_alike_from_every_format(tmp_path, suffix, given):
    frame, path = pd.DataFrame([{"No": 7, "Ticket": {"body": given}, "Queue": "a"}]), tmp_path / f"t.{suffix}"
    savers = {
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "json": lambda: frame.to_json(path),
        "csv": lambda: frame.to_csv(path),
        "parquet": lambda: frame.to_parquet(path),
    }
    savers[suffix]()
    [task] = read(path, map={"id": "no", "input": "ticket.body", "expected": "Queue"})
    assert (task.id, task.input, task.expected) == ("7", given, "a")


def test_a_table_gathers_fields_and_the_map_wins_over_usual_names(jsonl):
    row = {"question": "q", "text": "t", "label": "l", "expected": "old", "new": 7.0}
    [task] = jsonl(row, map={"input": {"a": "question", "b": "label"}, "expected": "new"})
    assert (task.input, task.answer) == ({"a": "q", "b": "l"}, "7")


def test_a_field_that_is_mapped_to_the_input_is_not_also_the_answer(jsonl):
    assert jsonl({"answer": "Is this right?"}, map={"input": "answer"})[0].expected is None


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ({"role": "assistant", "content": "Here."}, "Here."),
        ({"role": "Assistant", "content": [{"type": "text", "text": "Here."}]}, "Here."),
        ({"type": "ai", "data": {"content": "Here."}}, "Here."),
        ({"from": "gpt", "value": "Here."}, "Here."),
        ({"role": "model", "parts": [{"text": "Here."}]}, "Here."),
        (
            {"role": "assistant", "content": [{"type": "tool_use", "name": "lock", "input": {"card": 4}}]},
            [{"name": "lock", "arguments": {"card": 4}}],
        ),
    ],
)
def test_the_last_turn_of_the_assistant_is_the_answer_and_is_not_sent(jsonl, turn, expected):
    [task] = jsonl({"messages": [*CHAT, turn]})
    assert (task.input, task.expected) == (CHAT, expected)


@pytest.mark.parametrize(
    "given",
    [
        [*CHAT, {"role": "agent", "content": "Bye."}],
        [{"type": "brand", "value": "Ford"}, {"type": "model", "value": "Focus"}],
        [{"name": "Al", "role": "Manager"}, {"name": "Bo", "role": "Assistant"}],
    ],
)
def test_a_list_that_does_not_end_with_the_models_turn_is_sent_whole(jsonl, given):
    assert jsonl({"input": given, "expected": "a"})[0].input == given


def test_a_logged_answer_is_not_taken_for_the_expected_one_beside_it(jsonl):
    with pytest.raises(InputError, match="both `expected_answer` and `answer`"):
        jsonl({"Question": "Q", "Answer": "a", "Expected Answer": "b"})


def test_answers_are_joined_by_id_and_a_default_fills_the_gaps(jsonl, tmp_path):
    write_jsonl(tmp_path / "key.jsonl", [{"id": 2, "label": False}])
    rows = ({"id": n, "input": f"q{n}"} for n in ("1", "2"))
    assert [task.expected for task in jsonl(*rows, answers="key.jsonl", default_expected=[])] == [[], False]


def test_duplicates_count_once_whatever_their_order(jsonl):
    rows = [{"id": n, "input": text, "group": n, "logged_as": [n]} for n, text in ("aq", "bQ")]
    [task] = jsonl(*rows)
    assert [task] == jsonl(*rows[::-1])
    assert task.logged_as == ("a", "b")


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([], {}, "holds no tasks"),
        ([{"body": "q"}], {}, "line 1: no `input`. Its columns are body.*map = "),
        ([{"input": "q"}, {"id": 2, "input": " "}], {}, "line 2: no `input`"),
        ([{"question": "q", "prompt": "p"}], {}, "both `question` and `prompt`"),
        ([{"input": "q", "gold": 1}], {"map": {"expected": "glod"}}, "the field 'glod'.*input, gold"),
        ([{"id": 1, "input": "q"}, {"id": 1, "input": "r"}], {}, "the id '1'"),
        ([{"input": "q", "label": "a"}, {"input": "Q", "label": "b"}], {}, "expect different answers"),
        ([{"input": "q"}], {"answers": "tasks.jsonl"}, "no `id`"),
        ([{"id": 1, "input": "q"}, {"id": 1, "input": "r"}], {"answers": "tasks.jsonl"}, "also at"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(jsonl, rows, keys, message):
    with pytest.raises(InputError, match=message):
        jsonl(*rows, **keys)


def test_a_whole_number_saved_with_a_point_is_the_same_task(jsonl):
    saved, typed = ({"input": {"count": [two], "size": gap}} for two, gap in ((2.0, float("nan")), (2, None)))
    assert jsonl(saved)[0].hash == jsonl(typed)[0].hash


def test_text_that_looks_like_json_stays_text_in_a_json_file(jsonl):
    assert jsonl({"input": json.dumps([1, 2])})[0].input == "[1, 2]"


@pytest.mark.parametrize(("column", "mapping"), [("Answer", {}), ("Due", {"expected": "due"})])
def test_a_workbooks_answer_is_read_as_shown_and_its_input_as_stored(tmp_path, column, mapping):
    book = Workbook()
    for row in (["input", column], [date(2024, 3, 5), date(2024, 4, 5)]):
        book.active.append(row)
    book.save(path := tmp_path / "tasks.xlsx")
    (task,) = read_task_file(tmp_path, path, "d", DomainSettings(map=mapping))
    assert (task.input, task.expected) == ("2024-03-05T00:00:00", "2024-04-05")


def test_a_chat_brings_its_tools_and_its_roles_may_be_capitalised(jsonl):
    tool = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}
    typed = [turn | {"role": turn["role"].title()} for turn in CHAT]
    (task,) = jsonl({"messages": typed, "tools": [tool]})
    assert (task.input, task.text, task.tools) == (CHAT, "Hi\nHelp", (tool,))
    assert task.hash == Task(id="as it was read before", input=typed).hash


@pytest.mark.parametrize("used", [["find"], "find", [{"name": "find", "arguments": {"id": 7}}]])
def test_a_column_of_the_tools_that_were_used_offers_none(jsonl, used):
    assert jsonl({"messages": CHAT, "tools": used})[0].tools == ()
