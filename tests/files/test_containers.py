"""Workbooks, databases and compressed files, and the limits on all files."""

import gzip
import json
import random
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import datetime, time

import pyarrow as pa
import pytest
from openpyxl import Workbook

from apexflow.core.errors import InputError
from apexflow.files import json_values
from apexflow.files.reading import Wanted
from apexflow.files.rows import read_records, read_rows

COLUMNS = ("id", "input", "passed")


def fields(path):
    return [row.fields for row in read_rows(path, COLUMNS)]


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["A5"].number_format = "000"
    book.save(path)
    return path


def database(path):
    with closing(sqlite3.connect(path)) as made:
        made.executescript("""
            CREATE TABLE users (id, name); CREATE TABLE "my ""runs" (id TEXT, input, key BLOB);
            INSERT INTO "my ""runs" VALUES ('007', 'a', x'ff'); INSERT INTO users VALUES (1, 'Ann');""")
    return path


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    header = ["id", "input", "passed", "at"]
    rows = [
        ["Runs in May"],
        [],
        header,
        ["008", "a", True, datetime(2025, 2, 1)],
        [7, "b", 0.5],
        ["Total", None, 1],
    ]
    assert fields(workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Runs=rows)) == [
        {"id": "008", "input": "a", "passed": "True", "at": "2025-02-01T00:00:00"},
        {"id": "007", "input": "b", "passed": "0.5", "at": ""},
    ]


@pytest.mark.parametrize(
    ("value", "form", "shown", "logged"),
    [
        (datetime(2024, 3, 5), "dd.mm.yyyy", "2024-03-05", "2024-03-05T00:00:00"),
        (datetime(2024, 3, 5, 9), "dd.mm.yyyy", "2024-03-05T09:00:00", "2024-03-05T09:00:00"),
        (time(9, 30), "hh:mm", "09:30", "09:30:00"),
        (0.07, "0%", "7%", "0.07"),
        (0.155, "0%", "15.5%", "0.155"),
        (12.5, "0.00", "12.50", "12.5"),
        (1234567890.4, "0", "1234567890.4", "1234567890.4"),
        (12.345, "0.00", "12.345", "12.345"),
    ],
)
def test_an_answer_keeps_its_cells_format_and_no_other_cell_does(tmp_path, value, form, shown, logged):
    book = Workbook()
    for row in (["input", "passed"], ["a", value]):
        book.active.append(row)
    book.active["B2"].number_format = form
    book.save(path := tmp_path / "a.xlsx")
    assert [row.fields for row in read_rows(path, COLUMNS, ["Passed"])] == [{"input": "a", "passed": shown}]
    assert fields(path) == [{"input": "a", "passed": logged}]


def test_sheets_that_are_alike_must_be_chosen_between(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[["input"], ["a"]], June=[["input"], ["b"]])
    with pytest.raises(InputError, match=r"\(May, June\).*--table"):
        fields(path)
    assert [*read_records(path, Wanted(COLUMNS, "june"), None)] == [("a.xlsx, row 2", {"input": "b"})]


def test_a_database_gives_the_table_with_the_names_hoped_for(tmp_path):
    assert fields(database(tmp_path / "a ?#.db")) == [{"id": "007", "input": "a", "key": "ff"}]


def test_a_total_above_a_record_is_a_record(tmp_path):
    (path := tmp_path / "a.csv").write_text("input,passed\ntotal,1\nb,0\nTotal,1\n")
    assert [row["input"] for row in fields(path)] == ["total", "b"]


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", "input\na\n"), ("a.gz", '{"input": "a"}')])
def test_gzip_is_unpacked(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert fields(tmp_path / name) == [{"input": "a"}]


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def test_zstd_is_unpacked_in_all_its_frames_and_within_the_limit(tmp_path):
    (path := tmp_path / "a.csv.zst").write_bytes(zstd(b"input\na\n") + zstd(b"b\n"))
    assert fields(path) == [{"input": "a"}, {"input": "b"}]
    for data, cause in [(path.read_bytes()[:-1], "cut short"), (zstd(bytes(10**7)) * 5000, "expands past")]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            fields(path)


def test_an_array_is_read_in_pieces_wherever_they_end(tmp_path, monkeypatch):
    records = [{"input": 'é"\\ \U0001f600' * n, "passed": True, "id": -1.5e10 * n} for n in range(1, 40)]
    (path := tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    monkeypatch.setattr(json_values, "MAX_VALUE", 2000)
    for size in range(1, 12):
        monkeypatch.setattr(json_values, "CHUNK", size)
        assert fields(path) == records


@pytest.mark.parametrize("name", ["a.xlsx", "a.db", "a.db.gz"])
def test_a_damaged_container_gives_rows_or_a_message(tmp_path, name):
    path, draw = tmp_path / name, random.Random(0)
    whole = (workbook(path, Runs=[["input"], ["a"]]) if name == "a.xlsx" else database(path)).read_bytes()
    whole, refused = gzip.compress(whole) if name.endswith("gz") else whole, 0
    for _ in range(40):
        at = draw.choice([draw.randrange(len(whole)), draw.randrange(120)])
        path.write_bytes(whole[:at] + draw.randbytes(4) + whole[at + 4 :] * draw.randint(0, 1))
        try:
            assert all(fields(path))
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused


CAPPED = """
import resource, sys
from pathlib import Path
from apexflow.core.errors import InputError
from apexflow.files.rows import read_rows
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        list(read_rows(path, ["input", "id"]))
    except InputError as error:
        print(error)
"""


def test_input_past_a_limit_is_refused_within_a_gigabyte(tmp_path):
    (tmp_path / "1.jsonl.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 500)
    (tmp_path / "2.json.gz").write_bytes(gzip.compress(b'{"input": "') + gzip.compress(b"x" * 10**7) * 15)
    (tmp_path / "3.jsonl").write_text('{"input": [' + "[]," * 9_000_000 + "1]}")
    (tmp_path / "4.jsonl").write_text('{"input":' * 1_000_000)
    (tmp_path / "5.csv").write_text("input,id\na,b\nc" + "," * 9_000_000)
    with zipfile.ZipFile(tmp_path / "6.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", bytes(210_000_000))
    ran = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, check=True)
    causes = [
        "expands past",
        "at most 100 MB",
        "4,000,000 parts",
        "nested more",
        "16,384 cells",
        "expands past",
    ]
    for cause, said in zip(causes, ran.stdout.splitlines(), strict=True):
        assert cause in said
