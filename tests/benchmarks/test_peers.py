"""The comparison's own workings, on a scripted model."""

import json
from dataclasses import replace
from statistics import fmean

import pytest

pytest.importorskip("dspy", reason='needs the peers: pip install ".[peers]"')

from apexflow.core.model import Model, Reply
from apexflow.store.cache import Cache
from benchmarks.peers.counting import Counted
from benchmarks.peers.results import grouped, plot, table
from benchmarks.peers.sets import SOURCES, load
from benchmarks.peers.trial import SYSTEMS, trial

MAGIC = "Read it twice."


class Pupil(Model):
    """Right when it is shown examples or told MAGIC, which is what it writes for GEPA."""

    name, digest, context = "pupil", "pupil", 8192

    def __init__(self, tasks):
        known = [*tasks.test, *(task for _, split in tasks.domain.splits() for task in split)]
        self.known, self.seen = sorted(known, key=lambda task: -len(task.text)), []

    def answer(self, request):
        messages, schema = request.messages, request.schema
        self.seen.append(json.dumps(messages))
        self.schema = schema
        if len(messages) == 1 and not schema:
            return Reply(text=f"```\n{MAGIC}\n```")
        task = next((task for task in self.known if task.text in messages[-1]["content"]), None)
        text = task.answer if task and (len(messages) > 2 or MAGIC in messages[0]["content"]) else "?"
        if "[[ ## task ## ]]" in messages[-1]["content"]:
            text = json.dumps({"answer": json.loads(text) if text.startswith("{") else text})
        return Reply(text=text)


def test_a_repeated_request_is_paid_for_once(shared, tmp_path):
    model = Counted(Pupil(load("clinc", shared, 0)), Cache(tmp_path))
    for text, temperature, seed in [("a", 0, 1), ("a", 0, 2), ("b", 0, 1), ("b", 1, 1), ("b", 1, 2)]:
        model.chat([{"role": "user", "content": text}], max_tokens=5, temperature=temperature, seed=seed)
    assert model.calls == 4


@pytest.mark.parametrize(
    ("name", "system"),
    [("clinc", "live"), ("clinc", "gepa"), *((name, "dspy") for name in SOURCES if name != "shuffled")],
)
def test_a_planted_gain_is_found_without_sight_of_the_test_rows(shared, tmp_path, name, system):
    tasks = load(name, shared, 0)
    tasks = replace(tasks, source=replace(tasks.source, calls=480 if system == "live" else 120))
    pupil = Pupil(tasks)

    guesses = list(SYSTEMS[system](tasks, Counted(pupil, Cache(tmp_path))))
    searched = "\n".join(pupil.seen)
    done = trial(tasks, system, pupil, Cache(tmp_path))

    others = "\n".join(task.text for _, split in tasks.domain.splits() for task in split)
    assert not [t for t in tasks.test if t.text not in others and json.dumps(t.text)[1:-1] in searched]
    assert fmean(trial(tasks, "start", pupil, Cache(tmp_path)).points[-1].scores) < 0.6
    assert fmean(done.points[-1].scores) == 1
    assert done.claim == guesses[-1].claim > 30


def test_dspy_holds_the_model_to_json_and_lists_no_labels_after_the_task(shared, tmp_path):
    tasks = load("clinc", shared, 0)
    model = Counted(pupil := Pupil(tasks), Cache(tmp_path))
    next(SYSTEMS["dspy"](tasks, model)).answer(tasks.test[0], model)
    assert pupil.schema["properties"]["answer"]["type"] == "string"
    assert pupil.seen and "Literal" not in "".join(pupil.seen)


def test_our_calls_stop_at_the_limit_and_a_second_run_asks_the_model_nothing(shared, tmp_path):
    tasks = load("bbh", shared, 0)
    first = trial(tasks, "working", Pupil(tasks), Cache(tmp_path))
    second = trial(tasks, "working", again := Pupil(tasks), Cache(tmp_path))
    assert 0 < first.calls <= tasks.source.calls
    assert (second, again.seen) == (first, [])


def test_the_table_pairs_each_system_with_our_working_profile(shared, tmp_path):
    tasks = load("clinc", shared, 0)
    systems = ("start", "nearest", "working", "paper", "harness")
    found = grouped([trial(tasks, system, Pupil(tasks), Cache(tmp_path)) for system in systems])
    plot(found, tmp_path / "peers.png")
    rows = {cells[1]: cells for cells in (line[2:-2].split(" | ") for line in table(found).splitlines())}
    assert rows["Starting prompt"][3] == "0.00" and rows["Starting prompt"][4].startswith("+100 (")
    assert rows["Only harness"][6] == "none" and rows["The paper's method"][-1] == "0.27"
    assert (tmp_path / "peers.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("system", ["nearest", "no-model"])
def test_a_baseline_with_no_model_routes_intents_and_makes_no_call(shared, tmp_path, system):
    tasks = load("clinc", shared, 0)
    done = trial(tasks, system, pupil := Pupil(tasks), Cache(tmp_path))
    assert fmean(done.points[-1].scores) > 0.5 and not pupil.seen
