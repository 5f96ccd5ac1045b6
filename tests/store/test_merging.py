"""What piles up on a schedule is merged or cut back, and nothing is lost or doubled."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from apexflow import Store, exam_archive, self_improve
from apexflow.core.errors import LimitReached
from apexflow.core.values import Value
from apexflow.ingest.forgetting import forget
from apexflow.loop.runner import Runner
from apexflow.store import files, parts
from apexflow.store.aside import AsideFile, SetAside
from apexflow.store.calls import Call
from apexflow.store.duck import connect
from apexflow.store.evaluations import evaluation_parts, evaluation_rows, write_evaluations
from apexflow.store.inbox import UNREADABLE, drain, drain_if_free
from apexflow.store.parts import Parts
from tests.ingest.test_forgetting import everything_in
from tests.store.test_traces import trace
from tests.world import World, offering

SCHEMA = pa.schema({"n": pa.int64()}, metadata={parts.FORMAT_KEY: parts.FORMAT_VERSION})


@pytest.fixture
def pile(tmp_path):
    return Parts(tmp_path / "pile", SCHEMA, "number")


def put(pile, *numbers, **more):
    with pile.writing():
        for n in numbers:
            table = pa.table({"n": [n], **more}, metadata=SCHEMA.metadata)
            pile.write(f"{n:08}-ab.parquet", [table], table.schema)


def rows(pile, last=None):
    with connect() as connection:
        return [n for (n,) in pile.rows(connection, last).project("n").fetchall()]


def on_disk(folder):
    return sorted(folder.glob("0*.parquet"))


def test_files_stay_few_and_a_row_is_written_again_only_as_the_table_doubles(pile, monkeypatch):
    written, write = [], parts.write_groups
    monkeypatch.setattr(parts, "write_groups", lambda *given: written.append(write(*given)))
    for n in range(1, 65):
        put(pile, n, noise=[os.urandom(8000)])
        pile.merge()
        assert len(on_disk(pile.folder)) <= 8
    assert sum(written) <= 64 * 6
    assert (rows(pile), rows(pile, 41)) == ([*range(1, 65)], [*range(1, 42)])


def test_a_full_file_is_left_alone_and_the_small_ones_on_both_sides_are_merged(pile, monkeypatch):
    monkeypatch.setattr(parts, "FULL", 50_000)
    put(pile, *range(1, 5), *range(6, 10))
    put(pile, 5, noise=[os.urandom(60_000)])
    pile.merge()
    assert [part[:2] for part in pile.held()] == [(1, 4), (5, 5), (6, 9)]


def test_files_whose_columns_differ_keep_them_all(pile):
    put(pile, 1, 2)
    put(pile, 3, cost=[0.5])
    put(pile, 4, model=["large"])
    pile.merge()
    [merged] = map(pq.read_table, on_disk(pile.folder))
    assert merged["cost"].to_pylist() == [None, None, 0.5, None]
    assert merged["model"].to_pylist() == [None, None, None, "large"]


class Killed(BaseException):
    pass


def cut_off_at(monkeypatch, point, work):
    """Whether the work was cut off: from its `point`-th rename or removal on, none takes place."""
    steps = itertools.count()

    def failing(act):
        def step(*given, **named):
            if next(steps) >= point:
                raise Killed
            return act(*given, **named)

        return step

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, failing(getattr(Path, name)))
        try:
            work()
        except Killed:
            return True
    return False


def test_a_merge_that_is_killed_at_any_point_loses_and_doubles_nothing(tmp_path, monkeypatch):
    for point in itertools.count():
        put(pile := Parts(tmp_path / str(point) / "pile", SCHEMA), 1, 2, 3, 4)
        was_cut_off = cut_off_at(monkeypatch, point, pile.merge)
        assert rows(pile) == [1, 2, 3, 4]
        pile.merge()
        assert rows(pile) == [1, 2, 3, 4]
        assert [path.name for path in pile.folder.glob("*-*")] == ["00000004-ab-1.parquet"]
        assert not any(pile.folder.glob(".*.draft"))
        if not was_cut_off:
            break
    assert point > 6


def test_a_rewrite_that_is_killed_at_any_point_is_not_taken_for_damage(tmp_path, monkeypatch):
    def drop_two():
        pile.rewrite(lambda group: group.filter([n != 2 for n in group["n"].to_pylist()]), ["n"])

    for point in range(0, 14, 2):
        put(pile := Parts(tmp_path / str(point) / "pile", SCHEMA), 1, 2, 3, 4)
        cut_off_at(monkeypatch, 2, pile.merge)  # The merged file is there, and the others are still listed.
        cut_off_at(monkeypatch, point, drop_two)
        assert rows(pile) in ([1, 2, 3, 4], [1, 3, 4])
        drop_two()
        assert rows(pile) == [1, 3, 4]


def test_a_reader_keeps_its_files_through_a_merge_and_holds_up_no_writer(pile):
    put(pile, 1, 2, 3)
    reader = connect()
    pile.rows(reader).create_view("seen")
    put(pile, 4)
    pile.merge()
    assert reader.execute("SELECT n FROM seen").fetchall() == [(1,), (2,), (3,)]
    assert rows(pile) == [1, 2, 3, 4]
    del reader
    pile.merge()
    assert len(on_disk(pile.folder)) == 1


def test_readers_beside_a_merging_writer_see_each_row_once(pile):
    def write():
        for n in range(1, 25):
            put(pile, n)
            pile.merge()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        while not writer.done():
            assert (seen := rows(pile)) == [*range(1, len(seen) + 1)]
        writer.result()


def test_the_files_and_pins_of_an_earlier_version_are_merged_by_a_command_that_only_looks(
    tmp_path, monkeypatch
):
    table = (store := Store(tmp_path)).traces
    with monkeypatch.context() as earlier:
        earlier.setattr(Parts, "merge", lambda self: None)
        for name in "abc":
            table.add([trace(name)])
        old_pin = [path.name for path in on_disk(table.folder)]
        table.add([trace("a", outcome=1), trace("d")])
    table.parts.listing.path.unlink()
    pinned = table.pin()
    drain_if_free(store)
    assert len(on_disk(table.folder)) == 1 and table.pin() == pinned
    assert table.fetch([*"abcd"], old_pin) == [*map(trace, "abc")]
    assert table.fetch([*"ad"]) == [trace("a", outcome=1), trace("d")]


def test_forgetting_reaches_merged_files_and_those_that_a_reader_has_kept(tmp_path):
    table = (store := Store(tmp_path)).traces
    table.add([trace("a", output="Ann Example")])
    table.attach(reader := connect())
    for name in "bcde":
        table.add([trace(name)])
    assert len(on_disk(table.folder)) > len(table.parts.held())
    forget(store, [], None, "Ann Example")
    assert "Ann Example" not in everything_in(tmp_path) and table.count().traces == 4
    reader.close()


def test_merged_evaluations_are_all_there_and_what_was_adopted_still_passes_the_chain(tmp_path, monkeypatch):
    world, counts, record = World(tmp_path, effects={"GOOD": 0.5}, base=0, tasks=60), [], Runner.record
    monkeypatch.setattr(Runner, "record", lambda *given: counts.append(len(given[-1])) or record(*given))
    config, propose = world.config(ticks=5), offering("Always be GOOD.")
    self_improve(world.store, config, propose=propose, statuses=lambda *given: {"mine": "flagged"})
    assert any(path.name.count("-") == 2 for path in on_disk(world.store.folder / "evaluations"))
    assert world.rows("SELECT count(*) AS n FROM evaluations") == [{"n": sum(counts)}]
    assert world.store.state().adoptions[0].attempt.startswith("1/")
    checks = exam_archive(world.store).ticks[0].checks
    assert {check.name: check.status for check in checks}["chain"] == "passed"


def test_evaluations_of_a_tick_whose_number_was_merged_before_are_not_hidden(tmp_path):
    store = Store(tmp_path)
    for tick in (1, 2, 3, 4, 5, 6, 2):
        write_evaluations(store, tick, "ab", [{"tick": tick}])
        evaluation_parts(store).merge(6)
    with connect() as connection:
        ticks = [row[0] for row in evaluation_rows(store, connection).fetchall()]
    assert sorted(ticks) == [1, 2, 2, 3, 4, 5, 6]


class Word(Value):
    text: str


def test_the_cache_drops_what_has_gone_unused_for_longest(tmp_path):
    cache, made = Store(tmp_path).cache, []

    def ask(key):
        cache.remember(key, Word, lambda: made.append(key) or Word(text=key))

    for age, key in enumerate(["aa1", "bb2", "cc3"]):
        ask(key)
        os.utime(cache.folder / key[:2] / f"{key}.json", (age, age))
    ask("aa1")
    cache.trim(2 * 4096)
    for key in ("aa1", "cc3", "bb2"):
        ask(key)
    assert made[3:] == ["bb2"]


def test_a_run_that_was_cut_off_pays_for_nothing_twice_however_small_the_cache(tmp_path, monkeypatch):
    world, twin = (World(tmp_path / name, tasks=40, storage={"cache_mb": 0}) for name in ("cut", "whole"))
    config, propose = world.config(ticks=2), offering("Be one.", "Be two.")

    def check_time(runner):
        in_first = [] if world.store.state().ticks else world.requests
        before[:] = in_first or before
        if len(world.requests) > len(before) + 3:
            raise LimitReached("Late.")

    with monkeypatch.context() as patch:
        before = []
        patch.setattr(Runner, "check_time", check_time)
        assert self_improve(world.store, config, propose=propose).out_of_time
    assert world.store.state().plan.tick == 2
    assert self_improve(world.store, config, propose=propose) == self_improve(
        twin.store, config, propose=propose
    )
    assert len(world.requests) == len(twin.requests) > len([*world.store.cache.folder.glob("*/*")]) / 2


def call_on(day):
    facts = {"stage": "", "role": "agent", "model": "m", "ending": "answered", "seconds": 1}
    return Call(time=day, input_tokens=1, output_tokens=1, reasoning_tokens=0, **facts)


def test_a_day_that_comes_after_its_month_was_packed_is_added_once(tmp_path):
    store, early, late = Store(tmp_path), *(call_on(datetime(2024, 1, d, tzinfo=UTC)) for d in (1, 9))
    store.calls.add(early)
    store.calls.pack()
    for _ in range(2):
        store.calls.add(late)
        store.calls.pack()
        assert len(store.sql("FROM calls")) == 2
    assert len([*store.calls.folder.iterdir()]) == 1


def test_the_calls_of_past_months_are_packed_once(tmp_path, monkeypatch):
    store, days = Store(tmp_path), [datetime(2024, m, d, tzinfo=UTC) for m in (1, 2) for d in (1, 9)]
    for day in (*days, datetime.now(UTC)):
        store.calls.add(call_on(day))
    shutil.copytree(store.calls.folder, tmp_path / "before")
    for point in range(10):
        shutil.rmtree(store.calls.folder)
        shutil.copytree(tmp_path / "before", store.calls.folder)
        cut_off_at(monkeypatch, point, store.calls.pack)
        assert len(store.sql("FROM calls")) == 5
    assert len([*store.calls.folder.iterdir()]) == 3


def test_of_what_could_not_be_read_the_newest_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "UNREAD_BYTES", 200)
    aside, inbox = AsideFile((store := Store(tmp_path)).folder), store.folder / "inbox"
    inbox.mkdir(parents=True)
    for n in range(20):
        aside.add([SetAside(f"line {n}", "bad", "x")], ())
        (inbox / "day.jsonl").write_text(f"{'half a line':<50}{n}\n")
        drain(store)
    assert [row.place for row in aside] == [f"line {n}" for n in range(16, 20)]
    assert [line.split()[-1] for line in (inbox / UNREADABLE).read_text().splitlines()] == [
        "16",
        "17",
        "18",
        "19",
    ]
