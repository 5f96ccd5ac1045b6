"""The comparison's own workings, on a scripted model."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

pytest.importorskip("dspy", reason='needs the peers: pip install ".[peers]"')

from apexflow.core.model import Model, Reply, Usage
from apexflow.models import embedder
from apexflow.store.cache import Cache
from benchmarks.peers.counting import TOKENS_FOR_A_CALL, Budget, OutOfBudget
from benchmarks.peers.results import table
from benchmarks.peers.sets import SOURCES, TESTS, load
from benchmarks.peers.trial import SYSTEMS, Trial, trial

MAGIC = "Read it twice."


class Pupil(Model):
    """Right when it is shown examples or told MAGIC, which is what it writes for GEPA."""

    name, digest, context = "pupil", "pupil", 8192

    def __init__(self, tasks=(), usage=None):
        self.known, self.seen = sorted(tasks, key=lambda task: -len(task.text)), []
        self.usage = usage or Usage()

    def answer(self, request):
        messages = request.messages
        self.seen.append(json.dumps(messages))
        if len(messages) == 1 and not request.schema:
            return Reply(text=f"```\n{MAGIC}\n```", usage=self.usage)
        task = next((task for task in self.known if task.text in messages[-1]["content"]), None)
        text = task.answer if task and (len(messages) > 2 or MAGIC in messages[0]["content"]) else "?"
        if "[[ ## " in messages[-1]["content"]:
            value = json.loads(text) if text.startswith("{") else text
            text = json.dumps(dict.fromkeys(request.schema.get("properties", ["answer"]), value))
        return Reply(text=text)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(embedder, "_downloaded", lambda name: Path("commit"))
    monkeypatch.setattr(embedder, "_is_whole", lambda folder: True)
    monkeypatch.setattr(embedder, "_vector", lambda name, text: [len(text), 1.0])


def pupil_of(tasks):
    return Pupil([*tasks.test, *tasks.known()])


def ask(model, text, **options):
    return model.chat([{"role": "user", "content": text}], max_tokens=5, **options)


def test_a_repeated_request_is_paid_for_once(tmp_path):
    budget = Budget(Pupil(), Pupil(), Cache(tmp_path), 10)
    for text, temperature, seed in [("a", 0, 1), ("a", 0, 2), ("b", 0, 1), ("b", 1, 1), ("b", 1, 2)]:
        ask(budget.agent, text, temperature=temperature, seed=seed)
    assert budget.calls == 4


def test_tokens_end_a_budget_that_has_calls_left(tmp_path):
    wordy = Pupil(usage=Usage(input_tokens=10 * TOKENS_FOR_A_CALL))
    budget = Budget(wordy, wordy, Cache(tmp_path), 10)
    budget.is_strict = True
    ask(budget.writer, "a")
    with pytest.raises(OutOfBudget):
        ask(budget.agent, "b")


@pytest.mark.parametrize("name", SOURCES)
def test_no_system_is_given_a_test_row(shared, name):
    tasks = load(name, 0)
    held = {task.hash for task in tasks.test}
    assert len(held) >= TESTS and held.isdisjoint(task.hash for task in tasks.known())


def test_the_split_for_the_budget_moves_tasks_to_training_and_loses_none(shared):
    tasks = load("metatool", 0)
    after = tasks.resplit()
    assert {task.hash for task in after.known()} == {task.hash for task in tasks.known()}
    assert len(after.domain.exam) <= 120 and len(after.domain.train) >= 440


@pytest.mark.parametrize(
    ("name", "system"), [("clinc", "live"), ("clinc", "gepa"), ("clinc", "dspy"), ("bfcl", "dspy")]
)
def test_a_planted_gain_is_found(shared, tmp_path, name, system):
    tasks = load(name, 0)
    calls = 480 if system == "live" else 120
    tasks = replace(tasks, source=replace(tasks.source, calls=calls), test=tasks.test[:20])
    pupil = pupil_of(tasks)
    start, done = (trial(tasks, each, pupil, pupil, Cache(tmp_path)) for each in ("start", system))
    assert fmean(start.scores) == 0 and fmean(done.scores) > 0.9 and done.claim > 30


def test_our_calls_stop_at_the_limit_and_a_second_search_asks_the_model_nothing(shared, tmp_path):
    tasks = load("bbh", 0)
    first, again = (Budget(*[pupil_of(tasks)] * 2, Cache(tmp_path), tasks.source.calls) for _ in range(2))
    assert SYSTEMS["working"](tasks, first).change == SYSTEMS["working"](tasks, again).change != "none"
    assert 0 < first.calls == again.calls <= tasks.source.calls and again.agent.model.seen == []


def test_the_table_pairs_each_system_with_our_best_guess():
    spent = {"tasks": "clinc", "seed": 0, "calls": 1, "tokens": 1, "tokens_for_a_row": 1}
    trials = [
        Trial(system=system, scores=[1] * right + [0] * (100 - right), claim=None, change="none", **spent)
        for system, right in [("working", 80), ("dspy", 90), ("gepa", 10)]
    ]
    rows = {cells[1]: cells for cells in (line[2:-2].split(" | ") for line in table(trials).splitlines())}
    assert rows["DSPy"][3].startswith("0.90 (0.8") and rows["DSPy"][4].startswith("-10 (")
    assert rows["GEPA"][4].startswith("+70 (")


def test_the_row_with_no_model_routes_intents_and_makes_no_call(shared, tmp_path):
    done = trial(load("clinc", 0), "no-model", pupil := Pupil(), pupil, Cache(tmp_path))
    assert fmean(done.scores) > 0.5 and not pupil.seen
