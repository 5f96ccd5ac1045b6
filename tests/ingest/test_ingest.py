import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.errors import InputError
from apexflow.core.settings.traces import TraceSettings
from apexflow.core.values import input_hash
from apexflow.ingest.finding import OWN
from apexflow.ingest.ingest import ingest
from apexflow.ingest.mapping import USUAL_FIELDS
from apexflow.store.duck import connect
from apexflow.store.traces import Counts, TraceTable


@pytest.fixture
def table(tmp_path):
    return TraceTable(tmp_path / "data" / "traces")


@pytest.fixture
def load(tmp_path, table):
    def load(content, name="log.csv", **mapping):
        if not isinstance(content, str):
            content, name = "\n".join(map(json.dumps, content)), "log.jsonl"
        (tmp_path / name).write_text(content, encoding="utf-8")
        return ingest(table, [tmp_path / name], mapping)

    return load


def column(table, name):
    connection = connect()
    table.attach(connection)
    return [value for (value,) in connection.execute(f"SELECT {name} FROM latest ORDER BY serial").fetchall()]


def test_usual_names_need_no_map(load, table):
    result = load("Run ID;Question;Response;Passed;Files\n007;Hi;Hello;FALSE;a.py, b.py\n")
    assert result.fields == {
        "id": "Run ID",
        "task": "Question",
        "output": "Response",
        "outcome": "Passed",
        "files": "Files",
    }
    [trace] = table.fetch(["007"])
    assert (trace.task, trace.output, trace.outcome, trace.files) == ("Hi", "Hello", 0, ("a.py", "b.py"))


def test_a_map_reaches_nested_fields_and_can_leave_a_column_out(load, table):
    load([{"a": {"b": "Hi"}, "answer": "Hello", "score": 9}], task="a.b", expected="answer", outcome="")
    assert column(table, "[task, expected, output]") == [["Hi", "Hello", None]]


def test_outcomes_are_read_as_people_write_them(load, table):
    result = load("task;outcome\na;pass\na;TRUE\na;1\na;0,5\na;25 %\na;Failed\na;N/A\na;\n")
    assert column(table, "outcome") == [1, 1, 1, 0.5, 0.25, 0, None, None]
    assert result.failures == 2


def test_a_later_date_settles_whether_the_day_comes_first(load, table):
    load("task,date\na,01/02/2025\nb,13/02/2025\n")
    assert column(table, "strftime(timestamp, '%Y-%m-%d')") == ["2025-02-01", "2025-02-13"]


def test_only_new_records_are_added(load):
    assert load("task,outcome\na,1\na,1\n").added == 2
    assert load("Task;Outcome\r\na;1\r\na;1\r\n", "renamed.csv").already_held == 2
    assert load([{"task": "a", "outcome": 1.0}] * 3).added == 1


def test_a_table_saved_by_pandas_is_the_same_in_every_format(tmp_path, table):
    chat = [{"role": "user", "content": "It's late"}, {"role": "assistant", "content": None}]
    runs = pd.DataFrame(
        {"messages": [chat, chat], "passed": [True, False], "files": [["a", "b"], []], "cost": [1.0, None]}
    )
    runs.to_csv(tmp_path / "a.csv", index=False)
    runs.to_json(tmp_path / "b.json")
    runs.to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    runs.to_parquet(tmp_path / "d.parquet")
    result = ingest(table, [tmp_path], {})
    assert (result.read, result.added) == (8, 2)
    assert (column(table, "task"), column(table, "files")) == (["It's late"] * 2, [["a", "b"], []])


def test_a_chat_may_be_absent_or_saved_by_langchain(load, table):
    load([{"task": "a", "messages": "N/A"}, {"messages": [{"type": "human", "data": {"content": "b"}}]}])
    assert column(table, "task") == ["a", "b"]


def test_a_format_opens_the_log_files_of_a_folder(tmp_path, table):
    (tmp_path / "agent.log").write_text('{"task": "a"}')
    with pytest.raises(InputError, match="add --format"):
        ingest(table, [tmp_path], {})
    assert ingest(table, [tmp_path], {}, "jsonl").added == 1


@pytest.mark.parametrize("dated", [{}, {"date": "2025-03-01"}])
def test_runs_that_differ_only_in_an_unmapped_field_are_all_kept_wherever_they_are_added(load, dated):
    logs = [[{"task": "a", "trial": n} | dated for n in trials] for trials in ([0], [1, 0], [1, 0, 2], [0])]
    assert [load(log).added for log in logs] == [1, 1, 1, 0]


def test_another_lesson_on_the_same_task_is_another_run(load, table):
    for lesson in ("Look first.", "Ask first."):
        load([{"task": "a", "outcome": 0, "lesson": lesson}])
    assert column(table, "lesson") == ["Look first.", "Ask first."]


def test_a_reused_id_swallows_no_trace(load, table):
    assert [load([{"id": 1, "task": task}]).added for task in "abba"] == [1, 1, 0, 0]
    first, second = column(table, "id")
    assert (first, second[:2]) == ("1", "1~")


def test_text_is_redacted_after_the_input_is_hashed(load, table):
    task = "I am ann@example.com"
    chat = [{"role": "user", "content": task}, {"role": "assistant", "content": "Call +14155550132 \ud83d"}]
    load([{"id": "r", "messages": chat, "lesson": [task, "Be brief"]}])
    [trace] = table.fetch(["r"])
    assert (trace.task, trace.input_hash) == ("I am [email]", input_hash(task))
    assert (trace.actions, trace.output) == ("assistant: Call [phone] ?", "Call [phone] ?")
    assert trace.lesson == "I am [email]\nBe brief"


def test_all_that_the_manual_lists_under_data_is_known_as_the_store():
    table = (
        (Path(__file__).parents[2] / "docs/reference/storage.md").read_text().partition("| Under `data/`")[2]
    )
    first_cells = re.findall(r"^\|(.*?)\|", table.partition("\n\n")[0], re.M)[1:]
    assert set(re.findall(r"`(.+?)/?`", " ".join(first_cells))) == set(OWN)


def test_a_folder_gives_its_data_files_and_never_the_store(tmp_path, table):
    for name in ("a.csv", "may/b.CSV", "LICENSE", ".hidden/c.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"task\n{name}\n")
    ingest(table, [tmp_path], {})
    told = []
    result = ingest(table, [tmp_path], {}, progress=told.append)
    assert (result.read, result.added, told) == (2, 0, [2])
    assert result.passed_over == (str(tmp_path / "LICENSE"),)


@pytest.mark.parametrize(
    ("content", "mapping", "message"),
    [
        ("task,outcome\na,1\nb,4\n", {}, "line 3, field 'outcome': '4' is out of range"),
        ("task,outcome\na,maybe\n", {}, "'maybe' is not an outcome"),
        ("task,date\na,01/02/2025\n", {}, "day or the month first"),
        ("task,release\na,v1.2\n", {}, "not the number of an apexflow release"),
        ("task,ok\na,1\n", {"result": "ok"}, "no column 'result'. Choose from: id, task"),
        ("task,ok\na,1\n", {"outcome": "okay"}, "no record has the field 'okay'.*: task, ok"),
        ("words,ok\na,1\n", {}, "--map task=FIELD.*: words, ok"),
        ("task,ok\n,1\n", {}, "line 2: the field 'task' is missing or holds no request"),
        ("id,words,score\n1,a,1\n", {}, "no trace has the id '1'.*--map task=FIELD"),
        ("task,date\na,01/01/2025\nb,01/02/2025\n", {}, "line 3.*day or the month first"),
        ("task,score\na,1\nb,1\nc,1\nd,5\n", {}, "--scale 1..5"),
        ("prompt,question\na,b\n", {}, "could be in 'prompt' or 'question'"),
        ("chat\nhello\n", {"messages": "chat"}, "is not a chat"),
        ("task,outcome\n", {}, "no record in log.csv"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(load, table, content, mapping, message):
    with pytest.raises(InputError, match=message):
        load(content, **mapping)
    assert not table.folder.parent.exists()


def test_a_missing_file_stores_nothing_from_the_others(tmp_path, table):
    (tmp_path / "a.csv").write_text("task\na\n")
    with pytest.raises(InputError, match=r"b\.csv does not exist"):
        ingest(table, [tmp_path / "a.csv", tmp_path / "b.csv"], {})
    assert not table.folder.exists()


KEYS = st.sampled_from(["role", "content", "type", "tool_calls", "function", "text"])
SCALARS = st.none() | st.integers() | st.floats() | st.text() | st.sampled_from(["user", "tool", "tool_use"])
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)


@given(st.dictionaries(st.sampled_from(list(USUAL_FIELDS)), JSON, max_size=3))
def test_any_record_gives_a_trace_or_a_message(tmp_path_factory, fields):
    folder = tmp_path_factory.mktemp("any")
    (folder / "log.jsonl").write_text(json.dumps({"task": "a"} | fields))
    try:
        assert ingest(TraceTable(folder / "traces"), [folder / "log.jsonl"], {}).added == 1
    except InputError as error:
        assert "log.jsonl" in str(error)


def test_tau_bench_keeps_every_trial_and_none_of_its_answers(shared, table):
    folder = shared / "data/traces/tau-bench-airline"
    mapping = {"messages": "traj", "outcome": "reward"}
    result = ingest(table, [folder], mapping)
    assert (result.added, result.failures) == (200, 116)
    assert table.count() == Counts(traces=200, failures=116)
    assert ingest(table, [folder], mapping).added == 0
    assert len(set(column(table, "task_id"))) == 50
    stored = "\n".join(column(table, "concat_ws(' ', task, actions, output, lesson, expected)"))
    assert "\ncall get_user_details(" in stored and "\nresult get_user_details: " in stored
    assert "Airline Agent Policy" not in stored and "@example.com" not in stored
    runs = json.loads((folder / "gpt-4o-airline.json").read_text())
    assert not any(run["info"]["task"]["instruction"] in stored for run in runs)


def test_intercode_pairs_each_action_with_what_it_led_to_and_leaks_no_reward(shared, table):
    folder, scoring = shared / "data/traces/intercode", TraceSettings(pass_at=1)
    result = ingest(table, [folder], {"outcome": "summary.max_reward"}, scoring=scoring)
    runs = [run for path in folder.glob("*.json") for run in json.loads(path.read_text()).values()]
    assert (result.added, result.set_aside) == (len(runs), 0) == (1234, 0)
    assert result.failures == sum(run["summary"]["max_reward"] < 1 for run in runs)
    [trace] = table.fetch(["0"])
    assert trace.task.startswith("Calculate a list of duplicate md5 sum hashes")
    assert [line[:12] for line in trace.actions.splitlines()] == ["call act(fin", "result act: "] * 3


def test_reflexion_gives_its_memory_as_the_lesson(shared, table):
    path = shared / "data/traces/reflexion-alfworld/env_results_trial_0.json"
    runs = json.loads(path.read_text())
    result = ingest(table, [path], {"task": "name", "lesson": "memory"})
    assert (result.added, result.failures) == (134, sum(not run["is_success"] for run in runs))
    assert sum(map(bool, column(table, "lesson"))) == sum(bool(run["memory"]) for run in runs) > 0


def test_the_demo_traces_need_no_map(table, pytestconfig):
    path = pytestconfig.rootpath / "data/traces.jsonl"
    runs = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    result = ingest(table, [path], {})
    assert (result.added, result.failures) == (len(runs), sum(run["outcome"] == 0 for run in runs))
    for run, trace in zip(runs, table.fetch([run["id"] for run in runs]), strict=True):
        assert trace.model_dump(mode="json", include=set(run)) == run


def test_traces_in_a_fresh_checkout_stay_out_of_git(store, take):
    take([{"task": "My bell is loose."}])
    assert "*" in (store.folder / ".gitignore").read_text().splitlines()
