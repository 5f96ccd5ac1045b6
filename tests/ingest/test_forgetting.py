import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from apexflow import load, self_improve
from apexflow.core.examples import Entry, Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.records import Origin, Release
from apexflow.core.state import Events
from apexflow.evaluation.drawing import task_id_of
from apexflow.ingest.forgetting import forget
from apexflow.loop.intake import take_in
from apexflow.store.evaluations import write_evaluations
from apexflow.store.files import write_text
from apexflow.store.inbox import append
from tests.releases.shipping import ship
from tests.slots.scripted import trace
from tests.world import World, offering, set_baseline, write_jsonl

SECRET = "Zebediah Quill wants his account closed"
LOG = [
    {"id": "a", "task": SECRET, "outcome": 0},
    {"id": "b", "task": "Hello", "outcome": 1},
    {"id": "c", "task": SECRET, "outcome": "maybe"},
]


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    texts = (
        pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes() for path in files
    )
    return " ".join(map(str, texts))


@pytest.mark.parametrize("choice", [["a"], ["--containing", "zebediah"], ["--where", "id = 'a' -- his"]])
def test_no_copy_is_left_and_none_comes_back(store, take, run, held, choice):
    take(LOG)
    take([{"id": "a", "outcome": 0.25}])
    store.traces.add([trace("own", SECRET, source="self")])
    for name in ("cache/ab/reply.json", "prefect/results/step", "inbox/unreadable.txt"):
        write_text(store.folder / name, SECRET)
    with closing(sqlite3.connect(store.folder / "prefect/prefect.db", isolation_level=None)) as prefect:
        prefect.execute("CREATE TABLE artifact AS SELECT 'shop-cycle' AS key, ? AS data", [SECRET])
    outputs = [{"task_id": task_id_of(SECRET), "output": "Bye, Zebediah", "score": 1}, {"output": "Hi"}]
    write_evaluations(store, 1, "a", outputs)
    assert run("forget", *choice, "--json").json["traces"] == ["a", "own"]
    assert (take(LOG)["forgotten"], take([{"id": "a", "lesson": SECRET}])["set_aside"]) == (1, 0)
    assert "Zebediah" not in everything_in(store.folder)
    assert held("id") == [["b"]]
    assert store.sql("SELECT count(score), count(output) FROM evaluations").to_numpy().tolist() == [[1, 1]]


def test_what_production_has_just_recorded_is_forgotten_too(store, run):
    append(store.folder / "inbox", trace("live", SECRET))
    assert run("forget", "--containing", "Quill").status == 0
    assert "Quill" not in everything_in(store.folder)


def test_the_releases_and_tasks_that_drew_on_a_trace_are_named(store, take, run, held):
    take(LOG)
    run("tasks", "--from-traces")
    set_baseline(store, "Help.", "agent")
    for number, source in enumerate("ab", 1):
        rule = Entry(text="Never guess.", sources=(Source(trace=source, input_hash=""),))
        profile = store.keep(Profile(prompt="Help.", harness=(rule,)))
        with store.writing():
            store.commit(
                Events(release=Release(number=number, profile=profile, origin=Origin.CYCLE, agent=""))
            )
    assert run("forget", "a", "--preview", "--json").json["releases"] == [1]
    assert len(held("id")) == 2
    said = run("forget", "a").out
    assert "release 1" in said and "release 2" not in said and "tasks.jsonl" in said


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ([], "Say which"),
        (["a", "z"], "No trace has the id z"),
        (["--where", "no = 1"], "Cannot use --where"),
        (["--containing", "%"], "No trace matches"),
    ],
)
def test_a_bad_choice_forgets_nothing(take, run, held, choice, message):
    take(LOG)
    said = run("forget", *choice)
    assert said.status == 1 and message in said.err
    assert len(held("id")) == 2


def test_a_tick_that_was_cut_off_goes_on(tmp_path):
    world = World(tmp_path, tasks=120)
    take_in(world.store, [write_jsonl(tmp_path / "log.jsonl", LOG[:1])], {})

    def cut_off(request):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        self_improve(world.store, world.config(), propose=cut_off)
    assert world.store.state().plan.pinned
    forget(world.store, ["a"], None, None)
    report = self_improve(world.store, world.config(), propose=offering("Always be kind."))
    assert [tick.number for tick in report.ticks] == [1]


def test_the_earlier_turns_of_a_chat_are_named_and_left_to_the_owner(store, take, run, held):
    def turns(name, *said):
        chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
        return [{"id": f"{name}-{n}", "messages": chat[:n]} for n in range(2, len(chat) + 1, 2)]

    take(turns("bo", "Hi", "Yes?", "My bell is loose.", "Sorry."))
    take(turns("zeb", "Hi", "Yes?", "It is order 77.", "Who are you?", SECRET, "Done."))
    assert "zeb-4" in run("forget", "--containing", "Zebediah", "--preview").out
    gone = forget(store, [], None, "Zebediah")
    assert (gone.traces, gone.earlier, len(held("id"))) == (["zeb-6"], ["zeb-4"], 4)


@pytest.mark.parametrize("by_edit", [True, False])
def test_no_later_release_repeats_a_forgotten_example(tmp_path, by_edit):
    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1})
    take_in(world.store, [write_jsonl(tmp_path / "log.jsonl", LOG[:2])], {})
    sources = {t.task: Source(trace=t.id, input_hash=t.input_hash) for t in world.store.traces.fetch([*"ab"])}
    pool = [Example(input=text, output="x", source=source) for text, source in sources.items()]
    self_improve(world.store, propose=offering())
    bare = world.store.profile(world.store.release(0).profile)
    ship(world.store, bare.with_value("examples", Examples(pool=pool, nearest=3)))
    assert forget(world.store, ["a"], None, None).releases == [1]
    (tick,) = self_improve(world.store, propose=offering()).ticks
    assert "live with 1 example from forgotten traces" in " ".join(tick.notes)
    if by_edit:
        (tmp_path / "prompt.md").write_text("Another prompt.")
    self_improve(world.store, propose=offering() if by_edit else offering("Always be GOOD."))
    request = load(tmp_path).render("Hello?")
    assert request["release"] == 2
    assert [turn["content"] for turn in request["messages"][1:]] == ["Hello", "x", "Hello?"]
