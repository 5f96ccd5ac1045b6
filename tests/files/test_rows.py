import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.errors import InputError
from apexflow.files import csv_rows
from apexflow.files.json_rows import unpack
from apexflow.files.reading import Wanted
from apexflow.files.rows import pick, read_records, read_rows
from apexflow.files.text import MAX_RECORD

FIRST, SECOND = {"id": "007", "input": "a, b; c"}, {"id": "8", "input": "d"}
LINES = f"{json.dumps(FIRST)}\n\n{json.dumps(SECOND)}\n"
SAME = [
    ("a.csv", 'id,input\n007,"a, b; c"\n8,d\n'),
    ("a.CSV", '\ufeffID ; Input\r\n007;"a, b; c"\r\n;\r\n\r\n8; d \r\n'),
    ("a.csv", "sep=|\nid|input\n007|a, b; c\n8|d"),
    ("a.csv", 'Runs, by day, for May\nExported,today\n,\nid,input,\n007,"a, b; c",\nid,input,\n8,d\n'),
    ("a.csv", 'id,input\n007,"a, b; c"\n8,d\nTotal,\nAverage:,0.5\n'),
    ("a.csv", 'id,input\n007,"a, b; c"\n\ufeffID,Input\n8,d\n'),
    ("a.log", LINES),
    ("a.json", json.dumps(FIRST, indent=1) + json.dumps(SECOND, indent=1)),
    ("a.tsv", "id\tinput\n007\ta, b; c\n8\td\n"),
    ("a.jsonl", "\ufeff" + LINES + "{}\n"),
    ("a.json", LINES),
    ("a.jsonl", json.dumps([FIRST, SECOND], indent=1)),
    ("a.json", json.dumps({key: [FIRST[key], SECOND[key]] for key in FIRST})),
    ("a.json", json.dumps({key: {"0": FIRST[key], "1": SECOND[key]} for key in FIRST})),
    ("a.json", json.dumps([FIRST, SECOND], indent=1)),
    ("a.json", json.dumps({"id": "export", "tags": [{"a": 1}], "data": [FIRST, SECOND]})),
    ("a.json", json.dumps({"007": {"input": "a, b; c"}, "x": SECOND})),
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, columns=("id", "input")):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_rows(tmp_path / name, columns))

    return read


@pytest.mark.parametrize(("name", "content"), SAME)
def test_every_way_of_saving_gives_the_same_records(read, name, content):
    assert [{key: pick(row.fields, key) for key in FIRST} for row in read(name, content)] == [FIRST, SECOND]


def test_a_row_names_the_line_on_which_it_starts(read):
    rows = read("a.csv", 'id,input\n1,"two\nlines"\n\n2,b\n')
    assert [row.where for row in rows] == ["a.csv, line 2", "a.csv, line 5"]


def test_a_cell_that_looks_like_a_column_name_is_no_header(read):
    rows = read("a.csv", "Title\nkind,words\ninput,hello\nother,bye\n")
    assert [row.fields["kind"] for row in rows] == ["input", "other"]


@pytest.mark.parametrize(
    "content",
    [
        "prompt,kind,status\nhi,other,late\nwhy,question,success\n",
        "words,kind,status\nhi,other,success\nwhy,question,success\n",
    ],
)
def test_a_record_with_several_familiar_words_is_no_header(read, content):
    rows = read("a.csv", content, ("prompt", "question", "success"))
    assert [row.fields["kind"] for row in rows] == ["other", "question"]


def test_a_header_may_leave_the_index_unnamed(read):
    assert [row.fields["input"] for row in read("a.csv", ",input\n0,a\n1,b\n")] == ["a", "b"]


def test_nan_is_an_empty_cell(read):
    assert read("a.jsonl", '{"input": "a", "id": NaN}')[0].fields == {"input": "a", "id": None}


@pytest.mark.parametrize("text", ["['a' 'b']", "[urgent]", "{1, 2}", "[len('a')]", "[" * 999 + "]" * 999])
def test_text_in_brackets_stays_text(text):
    assert unpack(text) == text


def test_one_column_is_not_split_on_its_punctuation(read):
    assert [row.fields for row in read("a.csv", "Title\ninput\na; b\nc; d\n")] == [
        {"input": "a; b"},
        {"input": "c; d"},
    ]


def test_one_record_that_holds_a_list_is_not_unwrapped(read):
    record = {"input": "a", "steps": [{"tool": "search"}]}
    assert [row.fields for row in read("a.json", json.dumps(record))] == [record]


def test_parquet_gives_json_values(tmp_path):
    columns = {
        "at": [datetime(2025, 1, 2, tzinfo=UTC)],
        "key": [b"\xff"],
        "old": [b"text"],
        "n": [{"a": [1]}],
    }
    pq.write_table(pa.table(columns), tmp_path / "a[1].parquet")
    [row] = read_rows(tmp_path / "a[1].parquet")
    assert row.fields == {"at": "2025-01-02T00:00:00Z", "key": "ff", "old": "text", "n": {"a": [1]}}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,input\n1,a,b\n", "line 2: the header on line 1 has 2 columns"),
        ("a.csv", 'id,input\n1,"a\n2,b\n', "line 2: this row cannot be read"),
        ("a.csv", "id,input,Input\n1,a,b\n", "two columns are named 'input'"),
        ("a.csv", "id,input\n1,é\n".encode("cp1252"), "not UTF-8"),
        *((name, "id,input\n1,a\n".encode("utf-16"), "not UTF-8") for name in ("b.csv", "c.json", "b.jsonl")),
        ("a.jsonl", '{"id": 1}\n{"id": \n', "line 2: this is not valid JSON"),
        ("a.json", '["a"]', "record 1: a record must be an object"),
        ("a.json", '{"train": [{"id": 1}], "test": [{"id": 2}]}', r"several lists \(train, test\)"),
        ("a.json", "[" * 102 + "]" * 102, "nested more than 100"),
        ("b.json", "[" * 20_000, "nested more than 100"),
        ("a.parquet", "id,input", "cannot be read as parquet"),
        ("a.xlsx", "", "cannot be read as an Excel workbook"),
        ("a.db", "id,input" * 20, "cannot be read as SQLite"),
        ("a.csv.gz", b"\x1f\x8b\x08", "cut short"),
        ("a.doc", "", "csv, tsv, json"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_an_overlong_record_is_refused(read, name):
    with pytest.raises(InputError, match="at most 32,000,000 characters"):
        read(name, "x" * (MAX_RECORD + 1))


def test_pick_follows_a_path_as_people_type_it():
    fields = {"Task ID": 7, "gen_ai.prompt": {"turns": ["a", "b"]}, "meta": '{"Score": 0}'}
    paths = ["task_id", "gen_ai.prompt.turns.-1", "META.score", "meta.absent", "gen_ai.prompt.turns.2"]
    assert [pick(fields, path) for path in paths] == [7, "b", 0, None, None]


@given(st.sampled_from(SAME), st.integers(0, 60), st.text('{}[]",;:\n\0 a1', max_size=4))
def test_a_damaged_file_gives_rows_or_a_message(tmp_path_factory, sample, position, noise):
    name, content = sample
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_text(content[:position] + noise + content[position + 1 :], encoding="utf-8")
    try:
        assert all(row.fields and row.where.startswith(name) for row in read_rows(path, FIRST))
    except InputError as error:
        assert name in str(error)


def test_quotes_that_swallow_the_file_again_and_again_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_rows, "MAX_REPEATED", 0)
    (path := tmp_path / "a.csv").write_text("id,input\n" + 'a","b\n' * 1000)
    with pytest.raises(InputError, match="line 3: this row cannot be read"):
        list(read_records(path, Wanted(FIRST), None))
