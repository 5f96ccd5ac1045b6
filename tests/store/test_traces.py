from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from apexflow.core.errors import InputError
from apexflow.core.trace import CHAT_FIELDS, USAGE_FIELDS, Trace
from apexflow.store.duck import connect
from apexflow.store.traces import Counts, TraceTable


def trace(name, **fields):
    return Trace(id=str(name), task=f"task {name}", input_hash="hash", **fields)


@pytest.fixture
def table(tmp_path):
    return TraceTable(tmp_path / "traces")


def columns(table):
    connection = connect()
    table.attach(connection)
    return [row[:2] for row in connection.cursor().execute("DESCRIBE traces").fetchall()]


def test_an_empty_table_has_the_same_columns_and_reading_creates_nothing(table):
    empty = columns(table)
    assert table.count() == Counts(traces=0, failures=0)
    assert (table.fetch(["a"]), table.add([])) == ([], 0)
    assert not table.folder.exists()
    table.add([trace("a")])
    assert columns(table) == empty
    released = [name for name in Trace.model_fields if name not in (*CHAT_FIELDS, *USAGE_FIELDS)]
    assert [name for name, _ in empty] == [
        *released,
        "inferred_outcome",
        "inferred_from",
        "messages",
        "tools",
        *USAGE_FIELDS,
    ]


def test_traces_come_back_whole_in_the_order_asked(table):
    full = trace("b", timestamp=datetime(2025, 1, 2, tzinfo=UTC), files=("x.py",), outcome=0.25, release=3)
    table.add([trace("a")])
    table.add([full, trace("c")])
    assert table.fetch(["b", "absent", "a"]) == [full, trace("a")]


def test_an_id_is_stored_once(table):
    assert table.add([trace("a", outcome=0), trace("a"), trace("b", outcome=0.5)]) == 2
    pinned = table.pin()
    assert table.add([trace("b")]) == 0
    assert table.pin() == pinned
    assert table.count() == Counts(traces=2, failures=1)


def test_a_pin_hides_later_additions(table):
    table.add([trace("a")])
    pinned = table.pin()
    table.add([trace("b")])
    assert [table.count(pin).traces for pin in ((), pinned, None)] == [0, 1, 2]
    assert table.fetch(["b"], pinned) == []


def test_a_later_score_is_a_new_version_that_a_pin_does_not_see(table):
    table.add([trace("a", output="Error: no"), trace("b")])
    pinned = table.pin()
    assert table.add([trace("a", outcome=1)]) == 0
    assert table.fetch(["a"]) == [trace("a", output="Error: no", outcome=1)]
    assert table.fetch(["a"], pinned)[0].outcome is None
    assert table.count() == Counts(traces=2, failures=0)


def test_removal_takes_every_version_keeps_pins_good_and_lasts(table):
    table.add([trace("a"), trace("b")])
    table.add([trace("a", outcome=1)])
    pinned = table.pin()
    table.remove(["a"])
    paths = sorted(table.folder.glob("0*.parquet"))
    assert [pq.read_table(path)["id"].to_pylist() for path in paths] == [["b"], []]
    assert table.add([trace("a")]) == 0
    assert table.fetch(["a", "b"], pinned) == [trace("b")]


def test_a_stream_that_fails_stores_nothing(table):
    def failing():
        yield from map(trace, range(17_000))
        raise InputError("bad row")

    with pytest.raises(InputError):
        table.add(failing())
    assert not table.folder.exists()


def test_row_groups_are_bounded(table):
    table.add(map(trace, range(17_000)))
    metadata = pq.read_metadata(table.folder / table.pin()[0])
    assert [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)] == [16_384, 616]
    assert table.fetch(["16999", "0"]) == [trace(16_999), trace(0)]


def test_writers_at_the_same_time_lose_and_repeat_nothing(table):
    with ThreadPoolExecutor(4) as pool:
        added = pool.map(lambda n: TraceTable(table.folder).add(map(trace, range(n, n + 10))), range(8))
    assert sum(added) == table.count().traces == 17


@pytest.mark.parametrize("name", ["it's", "a[1]", "a*", "a?", 'say "a"', "task=7", "{a,b}", "a%20#"])
def test_any_folder_name_works(tmp_path, name):
    TraceTable(tmp_path / "a1").add([trace("neighbour")])
    table = TraceTable(tmp_path / name)
    table.add([trace("a")])
    connection = connect()
    table.attach(connection)
    assert connection.execute("SELECT task FROM traces").fetchall() == [("task a",)]
    assert table.fetch(["a"]) == [trace("a")]


def test_a_newer_or_damaged_file_is_named(table):
    table.add([trace("a")])
    path = table.folder / table.pin()[0]
    pq.write_table(pq.read_table(path).replace_schema_metadata({"apexflow.format": "2"}), path)
    with pytest.raises(InputError, match="format version 2"):
        table.count()
    path.write_text("damaged")
    with pytest.raises(InputError, match=path.name):
        table.count()
