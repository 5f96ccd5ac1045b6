"""A file of the record that is lost or changed is named, and no older release is served in silence."""

import shutil

import pyarrow.parquet as pq
import pytest

from apexflow import Store, load, self_improve
from apexflow.core.errors import InputError
from apexflow.releases.apply import apply
from tests.releases.shipping import ship, with_rule
from tests.store.test_traces import trace
from tests.world import World, offering


def flip(path, other):
    data = bytearray(path.read_bytes())
    data[data.index(b'"time":"') + 11 if b'"time":"' in data else len(data) // 10] ^= 1
    path.write_bytes(data)


HARM = {
    "missing": lambda path, other: path.unlink(),
    "emptied": lambda path, other: path.write_bytes(b""),
    "cut off": lambda path, other: path.write_bytes(path.read_bytes()[:-9]),
    "one bit": flip,
    "swapped": lambda path, other: shutil.copy(other, path),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("sound"), tasks=30)
    self_improve(world.store, propose=offering("Be brief."))
    for rule in ("One.", "Two."):
        ship(world.store, with_rule(rule))
    world.store.traces.add([trace("a"), trace("b")])
    world.store.traces.remove(["b"])
    (world.folder / "log.jsonl").write_text('{"task": "Where is my parcel?"}\n')
    return world.folder


@pytest.fixture
def store(made, tmp_path):
    shutil.copytree(made, tmp_path / "copy", ignore=shutil.ignore_patterns("cache"))
    return Store(tmp_path / "copy")


def refuses(apexflow, store, path, *commands):
    for command in commands:
        ran = apexflow(store.workspace, *command.split("|"))
        assert ran.status == 1 and str(path) in ran.err and "Restore" in ran.err, (command, ran)


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("at", [0, 2, -1])
def test_a_file_of_the_journal(store, apexflow, at, harm):
    paths = sorted(store.journal.folder.glob("*.json"))
    HARM[harm](paths[at], paths[1])
    commands = "export prompt status log diff report rollback approve apply improve cycle ingest doctor"
    refuses(apexflow, store, paths[at], *commands.split(), "sql|FROM traces")
    with pytest.raises(InputError, match=paths[at].name):
        load(store.workspace)


def test_a_journal_with_no_head_still_shows_a_gap_and_gets_a_head_from_the_next_writer(store, apexflow):
    (store.folder / "journal.head").unlink()
    *_, before, last = sorted(store.journal.folder.glob("*.json"))
    before.rename(store.workspace / "kept")
    refuses(apexflow, store, before, "export")
    (store.workspace / "kept").rename(before)
    with store.writing():
        last.unlink()
    refuses(apexflow, store, last, "export")


def test_a_head_that_a_kill_left_behind_is_no_damage(store):
    head = (path := store.folder / "journal.head").read_bytes()
    ship(store, with_rule("Three."))
    path.write_bytes(head)
    assert load(store.workspace).render("hi")["release"] == 3


def test_the_whole_journal(store, apexflow):
    last = max(store.journal.folder.glob("*.json"))
    shutil.rmtree(store.journal.folder)
    refuses(apexflow, store, last, "export")


@pytest.mark.parametrize("harm", HARM)
def test_the_live_release_can_be_rolled_back_when_its_file_is_damaged(store, apexflow, harm):
    live, first = (store.folder / "objects" / f"{store.release(n).profile}.json" for n in (2, 0))
    HARM[harm](live, first)
    refuses(apexflow, store, live, "export", "prompt", "status", "report", "apply")
    with pytest.raises(InputError, match=live.name):
        load(store.workspace)
    assert apexflow(store.workspace, "rollback", "0").status == 0
    assert load(store.workspace).render("hi")["release"] == 0
    assert "Release 0 is live" in apexflow(store.workspace, "status").out


def test_a_damaged_release_that_was_rolled_back_stands_in_the_way_of_nothing(store, apexflow):
    apply(store)
    (store.folder / "objects" / f"{store.release(2).profile}.json").unlink()
    for command in ("rollback", "apply", "report", "sql|FROM apex_principles", "forget|a"):
        assert (ran := apexflow(store.workspace, *command.split("|"))).status == 0, ran
    unknown = "the file of release 2 is missing or damaged"
    assert unknown in (store.workspace / "report.html").read_text()
    assert unknown in (out := apexflow(store.workspace, "log").out) and "One." in out
    assert [each["changes"] is None for each in apexflow(store.workspace, "log", "--json").json] == [1, 0, 0]
    prompt = store.workspace / "prompt.md"
    prompt.write_text(f"Be kind. {prompt.read_text()}")
    assert "differs from the prompt of release 1" in apexflow(store.workspace, "status").out


@pytest.mark.parametrize(("name", "command"), [("splits.parquet", "report"), ("applied.json", "apply")])
def test_a_small_file_whose_loss_would_mislead(store, apexflow, name, command):
    apply(store)
    (path := store.folder / name).unlink()
    refuses(apexflow, store, path, command, "improve")
    path.with_suffix(".written").unlink()
    assert apexflow(store.workspace, command).status == 0


def test_a_file_that_an_earlier_version_rewrote_is_not_thrown_away(store, apexflow):
    keys, path = store.traces.forgotten(), store.traces.folder / "forgotten.parquet"
    pq.write_table(pq.read_table(path), path)
    assert "first remove only the listing" in apexflow(store.workspace, "status").err
    store.traces.parts.listing.path.unlink()
    assert store.traces.forgotten() == keys


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("at", [0, -2, -1])
def test_a_file_of_traces_and_the_way_to_go_on_without_it(store, apexflow, at, harm):
    path = sorted(store.traces.folder.glob("*.parquet"))[at]
    HARM[harm](path, store.folder / "splits.parquet")
    refuses(apexflow, store, path, "status", "report", "sql|FROM traces", "ingest|log.jsonl", "forget|a")
    assert apexflow(store.workspace, "export").status == 0
    path.unlink(missing_ok=True)
    (store.folder / "traces.listing").unlink()
    assert apexflow(store.workspace, "sql", "FROM traces", "--json").status == 0


@pytest.mark.parametrize("harm", HARM)
def test_a_file_of_evaluations(store, apexflow, harm):
    HARM[harm](path := min((store.folder / "evaluations").glob("*.parquet")), store.folder / "splits.parquet")
    refuses(apexflow, store, path, "report", "sql|FROM evaluations", "forget|a")


@pytest.mark.parametrize("harm", ["cut off", "swapped", "overwritten"])
def test_a_file_that_an_earlier_version_wrote(store, apexflow, harm):
    (store.folder / "traces.listing").unlink()
    path = min(store.traces.folder.glob("*.parquet"))
    if harm == "overwritten":
        path.write_bytes(b"PAR1" + b"\xff" * 200 + path.read_bytes()[204:])
    else:
        HARM[harm](path, store.folder / "splits.parquet")
    refuses(apexflow, store, path, "status", "ingest|log.jsonl")


def test_a_stray_copy_is_neither_read_twice_nor_passed_over(store, apexflow):
    path = min(store.traces.folder.glob("*.parquet"))
    copy = shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
    assert f"{copy} is not a name" in apexflow(store.workspace, "status").err


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("journal.head", "export"),
        ("traces.listing", "status"),
        ("splits.parquet", "report"),
        ("applied.json", "status"),
        ("causes.json", "report"),
        ("aside/rows.jsonl", "sql|FROM set_aside"),
        ("calls/2024-01.jsonl.gz", "sql|FROM calls"),
    ],
)
def test_any_other_file(store, apexflow, name, command):
    (path := store.folder / name).parent.mkdir(exist_ok=True)
    path.write_text('{"other": [1]}')
    ran = apexflow(store.workspace, *command.split("|"))
    assert ran.status == 1 and f"{path} is damaged" in ran.err


@pytest.mark.parametrize("command", ["export", "prompt"])
def test_with_no_data_the_prompt_alone_comes_with_a_warning(store, apexflow, command):
    assert not apexflow(store.workspace, command).err
    shutil.rmtree(store.folder)
    ran = apexflow(store.workspace, command, "--json")
    assert ran.json["release"] == 0 and "found no release" in ran.err


def test_a_damaged_journal_spoils_only_the_queries_that_need_it(store):
    max((store.folder / "journal").glob("*.json")).write_text("{")
    assert list(store.sql("SELECT 1 AS n").n) == [1]
    with pytest.raises(InputError, match="missing or damaged"):
        store.sql("FROM releases")
