"""Examples that are found by meaning. The scripted embedder knows that two words can mean one thing."""

import json
import os
import random
import shutil
import threading
from statistics import fmean

import numpy as np
import pytest
from huggingface_hub import constants

from apexflow import load, self_improve
from apexflow.core.errors import InputError
from apexflow.core.examples import Example, Examples, Source
from apexflow.core.meaning import RIDGE, Meaning
from apexflow.core.profile import Profile
from apexflow.core.settings import read_settings
from apexflow.core.similarity import Index
from apexflow.core.values import input_hash
from apexflow.models import download, embedder
from apexflow.models.embedder import embed, pinned
from apexflow.releases import client
from apexflow.releases.moves import rollback
from apexflow.slots.examples import SLOT
from apexflow.slots.examples.choosing import finds_answers, retrievals
from tests.releases.shipping import POOL, ROWS, calling, ship, with_rule
from tests.world import PROMPT, World, write_jsonl

NAME, COMMIT = "hf:owner/embedder", "c0ffee" + "0" * 34
PINNED = f"{NAME}@{COMMIT}"
ANSWERS = ("billing", "repairs", "delivery", "returns")
_draw = random.Random(0)
MEANS = {"".join(_draw.choices("bcdfghjklmnpqrstvwxz", k=9)): number % 4 for number in range(400)}
TASKS = [{"id": word, "input": word, "expected": ANSWERS[meaning]} for word, meaning in MEANS.items()]


def example(text, answer):
    return Example(input=text, output=answer, source=Source(trace=text, input_hash=input_hash(text)))


WORDS = tuple(example(task["input"], task["expected"]) for task in TASKS[:40])


def vector(text):
    noise = np.random.default_rng(int(input_hash(text), 16)).normal(0, 0.2, 5)
    return np.eye(5)[MEANS.get(text, 4)] + noise


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The Hugging Face cache of a machine with no network. It holds the model's folder, which is returned."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(download, "download_files", lambda *_: pytest.fail("it used the network"))
    model = tmp_path / "hub" / "models--owner--embedder"
    files = {"refs/main": COMMIT, **{f"snapshots/{COMMIT}/{name}": "" for name in embedder.FILES}}
    for name, text in files.items():
        (model / name).parent.mkdir(parents=True, exist_ok=True)
        (model / name).write_text(text)
    yield model
    embedder._vector.cache_clear()


@pytest.fixture
def scripted(hub, monkeypatch):
    monkeypatch.setattr(embedder, "_opened", lambda name: vector)


def settled_release(live):
    live.render("hello")
    for thread in threading.enumerate():
        if thread.name == "apexflow":
            thread.join()
    return live._latest[1].release


def copying_world(folder, **sections):
    """Its agent repeats the answer of the last example."""
    world = World(folder, loop={"slots": ["examples"], "embedder": NAME}, **sections)
    write_jsonl(folder / "main.jsonl", TASKS)
    world.answer = lambda request: {"output": request["messages"][-2]["content"]}
    return world


def test_a_release_finds_examples_that_share_no_word_with_the_request(scripted, tmp_path, apexflow):
    world = copying_world(tmp_path / "agent")
    self_improve(world.store, world.config())
    assert world.live.setup.examples.embedder == PINNED
    assert "by meaning" in apexflow(world.folder, "log", "1").out
    world.set(loop={"embedder": ""})
    assert all(f"--revision {COMMIT}" in apexflow(world.folder, each).out for each in ("export", "doctor"))
    assert json.loads((world.folder / "release.json").read_text())["version"] == 3
    live = load(world.folder / "release.json")
    shown = [live.render(task["input"])["messages"] for task in TASKS]
    assert fmean(m[-2]["content"] == task["expected"] for m, task in zip(shown, TASKS, strict=True)) > 0.95
    assert [request["messages"] for request in world.requests if len(request["messages"]) > 2][-1] in shown


def test_an_embedder_that_finds_fewer_answers_than_words_do_is_left_out(hub, monkeypatch):
    monkeypatch.setattr(embedder, "_opened", lambda name: lambda text: 5 * vector(text))
    assert retrievals(POOL, 2000, by_answer=True, embedder=NAME) == retrievals(POOL, 2000, by_answer=True)


def test_free_answers_are_found_by_the_owners_embedder(scripted):
    pool = [example(each.input, f"Reply {at}") for at, each in enumerate(WORDS)]
    few, _ = retrievals(pool, 2000, by_answer=True, embedder=NAME)
    assert {MEANS[each.input] for each in few.choose(TASKS[101]["input"], embed)} == {1}


def test_the_answer_that_most_near_examples_have_outweighs_the_nearest_one(scripted):
    asked = TASKS[100]["input"]
    (nearest,) = Examples(pool=WORDS, nearest=1, embedder=PINNED).choose(asked, embed)
    pool = [example(each.input, "returns") if each == nearest else each for each in WORDS]
    chosen = Examples(pool=pool, nearest=3, embedder=PINNED, by_answer=True).choose(asked, embed)
    assert [each.output for each in chosen] == ["billing"] * 3


def test_a_task_cannot_find_its_own_answer_through_the_regression(scripted):
    answers = random.Random(0).choices(ANSWERS, k=100)
    pool = [example(task["input"], answer) for task, answer in zip(TASKS, answers, strict=False)]
    examples = Examples(pool=pool, nearest=1, by_answer=True, embedder=PINNED)
    assert fmean(examples.choose(each.input, embed)[-1] == each for each in pool) > 0.6
    assert not finds_answers(examples)


def test_leaving_examples_out_gives_the_regression_on_the_others():
    texts = [each.input for each in WORDS]
    answers = np.array([MEANS[text] for text in texts])
    meaning = Meaning(Index(texts), list(map(vector, texts)), answers)
    likeness, kept = np.array([meaning.likeness(text, vector(text)) for text in texts]), slice(2, None)
    weights = np.linalg.solve(likeness[kept, kept] + RIDGE * np.eye(38), likeness[0, kept])
    assert meaning.support(likeness[0], [0, 1]) == pytest.approx(np.bincount(answers[kept], weights)[answers])


@pytest.mark.parametrize("size", [1, 2])
def test_a_tiny_pool_serves_any_text(scripted, size):
    examples = Examples(pool=WORDS[:size], nearest=3, by_answer=True, embedder=PINNED)
    assert {len(examples.choose(text, embed)) for text in ("", "\ud800", "long " * 10_000)} == {size}
    assert len(examples.choose(WORDS[0].input, embed, held_out=True)) == size - 1


def test_an_embedder_that_finds_the_right_tool_less_often_than_words_is_left_out(scripted):
    by_words, by_meaning = (calling(pool, [each.output for each in pool]) for pool in (POOL, WORDS))
    assert retrievals(by_words, 2000, by_answer=True, embedder=NAME)[0].embedder == ""
    assert retrievals(by_meaning, 2000, by_answer=True, embedder=NAME)[0].embedder == PINNED


def test_a_forgotten_example_leaves_no_trace_in_the_choice(scripted):
    examples = Examples(pool=WORDS, nearest=3, by_answer=True, embedder=PINNED)
    assert examples.choose(WORDS[0].input, embed)[-1] == WORDS[0]
    fresh = Examples(pool=WORDS[1:], nearest=3, by_answer=True, embedder=PINNED)
    left = examples.keeping(lambda each: each != WORDS[0])
    assert left.choose(WORDS[0].input, embed) == fresh.choose(WORDS[0].input, embed)


def test_production_without_the_model_keeps_its_release_and_says_what_to_run(
    hub, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(client, "RETRY_AFTER", 0)
    shutil.rmtree(hub)
    world = World(tmp_path / "agent", tasks=10)
    ship(world.store, with_rule("Old."))
    live = load(world.folder)
    ship(world.store, Profile(prompt=PROMPT, examples=Examples(pool=WORDS, nearest=3, embedder=PINNED)))
    command = f"hf download owner/embedder tokenizer.json onnx/model.onnx --revision {COMMIT}"
    assert settled_release(live) == 1 and command in caplog.text
    with pytest.raises(InputError, match=command):
        load(world.folder)
    monkeypatch.setattr(embedder, "_opened", lambda name: vector)
    assert settled_release(live) == 2


@pytest.fixture
def may_go(hub, monkeypatch):
    """The embedder does not open until this is set."""
    event = threading.Event()
    monkeypatch.setattr(client, "RETRY_AFTER", 0)
    monkeypatch.setattr(embedder, "_opened", lambda name: event.wait(30) and vector)
    return event


def test_one_thread_embeds_a_new_release_however_slowly_and_no_request_waits(may_go, tmp_path):
    world = World(tmp_path / "agent", tasks=10)
    ship(world.store, with_rule("Old."))
    live = load(world.folder)
    ship(world.store, Profile(prompt=PROMPT, examples=Examples(pool=WORDS, nearest=3, embedder=PINNED)))
    assert [live.render("hello")["release"] for _ in range(3)] == [1] * 3
    ship(world.store, Profile(prompt=PROMPT, examples=Examples(pool=WORDS, nearest=6, embedder=PINNED)))
    assert live.render("hello")["release"] == 1
    threads = [thread.name for thread in threading.enumerate()]
    may_go.set()
    assert threads.count("apexflow") == 1
    settled_release(live)
    assert settled_release(live) == 3


def test_a_rollback_does_not_wait_for_a_release_that_is_being_embedded(may_go, tmp_path):
    world = World(tmp_path / "agent", tasks=10)
    ship(world.store, with_rule("Good."))
    ship(world.store, with_rule("Bad."))
    live = load(world.folder)
    ship(world.store, Profile(prompt=PROMPT, examples=Examples(pool=WORDS, nearest=3, embedder=PINNED)))
    assert live.render("hello")["release"] == 2
    rollback(world.store, 1)
    meanwhile = live.render("hello")["release"]
    may_go.set()
    assert (meanwhile, settled_release(live)) == (1, 1)


def test_the_end_of_a_long_chat_is_read():
    read = []
    Examples(pool=WORDS, nearest=1, embedder=PINNED).choose(
        "Hello. " + "é" * 5000 + " Where is it?", lambda _, text: read.append(text) or vector(text)
    )
    assert read[-1].startswith("Hello.") and read[-1].endswith("Where is it?") and len(read[-1]) < 500


def test_a_merge_takes_the_count_and_the_way_from_one_side():
    few = Examples(pool=WORDS[:20], nearest=3, by_answer=True, embedder=PINNED)
    more, by_words = (
        Examples(pool=WORDS[20:], nearest=6, embedder=PINNED),
        Examples(pool=WORDS[20:], nearest=6),
    )
    assert SLOT.merge(Examples(), more, few) == more.but(pool=WORDS)
    assert SLOT.merge(Examples(), by_words, few) == few.but(pool=WORDS)
    assert SLOT.merge(few, by_words, few.but(fixed=WORDS[:1])) == by_words.but(fixed=WORDS[:1])


@pytest.mark.parametrize(
    ("sections", "message"), [({}, "cannot be loaded"), ({"production": {"format": 2}}, "needs format 3")]
)
def test_an_embedder_that_cannot_be_used_is_refused_before_any_call(hub, tmp_path, sections, message):
    world = copying_world(tmp_path / "agent", **sections)
    with pytest.raises(InputError, match=message):
        self_improve(world.store, world.config())
    assert not world.requests


def test_the_runtime_is_told_not_to_report_its_use(hub, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    with pytest.raises(InputError):
        embed(PINNED, "hello")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setattr(embedder, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[embedder\]"):
        pinned(NAME)


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "hf:../x", "hf:a/b c", "hf:a/b@", "hf:a--b/c.."])
def test_a_name_that_is_not_the_hubs_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="hf:OWNER/NAME"):
        pinned(read_settings(World(tmp_path, tasks=1, loop={"embedder": name}).folder).loop.embedder)


@pytest.mark.real_model
@pytest.mark.skipif(
    not os.environ.get("APEXFLOW_TEST_MODEL"), reason="set APEXFLOW_TEST_MODEL to download it"
)
def test_a_real_embedder_finds_more_answers_than_words_do():
    def hits(name):
        examples, rows = retrievals(POOL, 2000, by_answer=True, embedder=name)[0], ROWS[len(POOL) :]
        return fmean(examples.choose(row["input"], embed)[-1].output == row["expected"] for row in rows)

    assert hits("hf:Xenova/all-MiniLM-L6-v2") > hits("")
