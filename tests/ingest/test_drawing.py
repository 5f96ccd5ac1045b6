import itertools
import json

import pytest

from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.settings import read_settings
from apexflow.core.settings.agent import DomainSettings
from apexflow.evaluation import drawing
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.loading import read_domains, read_holdout
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.task_file import read_task_file
from apexflow.slots.examples.choosing import pool_of
from apexflow.store.selection import TracePool
from tests.world import World, write_jsonl

CHAT = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "efgh", strict=True)]
LOG = [
    {"task": "a", "output": "right", "outcome": 1},
    {"task": "A ", "output": "wrong", "outcome": 0},
    {"task": "b", "output": "wrong", "outcome": 0, "expected": "corrected"},
    {"task": "c", "output": "wrong", "outcome": 0},
    {"task": "d", "output": "only inferred to be right"},
    {"messages": CHAT, "outcome": 1},
]


def written(path):
    return {task["input"]: task.get("expected") for task in map(json.loads, path.read_text().splitlines())}


def test_inputs_are_distinct_and_only_a_correction_or_a_recorded_success_is_expected(store, take, run):
    take(LOG)
    assert run("tasks", "--from-traces", "--json").json["with_expected"] == 2
    assert written(store.workspace / "tasks.jsonl") == {
        "a": "right",
        "b": "corrected",
        **dict.fromkeys("cde"),
    }
    drawn = run("tasks", "--from-traces", "--answered", "--json").json
    assert written(store.workspace / drawn["file"]) == {"a": "right", "b": "corrected"}


@pytest.mark.parametrize(
    ("no_task", "flags"),
    [
        (lambda n: {"messages": [{"role": "user", "content": f"chat {n}"}, *CHAT[1:]]}, ["--answered"]),
        (lambda n: {"task": f"mail {n}", "output": "Write to jo@home.example"}, ["--answered"]),
        (lambda n: {"task": f"I am {n}@home.example", "output": "Hello"}, []),
    ],
    ids=["a chat", "a redacted answer", "the same input once redacted"],
)
def test_runs_that_make_no_task_do_not_use_up_the_limit(store, take, run, monkeypatch, no_task, flags):
    monkeypatch.setattr(drawing, "BATCH", 7)
    names = [f"{a}{b}" for a in "abcdef" for b in "ghijkl"]
    rows = [*map(no_task, names), *({"task": f"order {n}", "output": "right"} for n in range(6))]
    take([row | {"outcome": 1} for row in rows])
    drawn = run("tasks", "--from-traces", "--limit", "5", "--json", *flags).json
    assert drawn["tasks"] == drawn["with_expected"] == 5


def test_samples_are_replaced_and_the_owners_tasks_never(store, take, run):
    run("init")
    take(LOG)
    assert run("tasks", "--from-traces", "--json").json["file"] == "tasks.jsonl"
    for edited, next_file in [("tasks", "tasks-from-traces"), ("tasks-from-traces", "tasks-from-traces-2")]:
        (path := store.workspace / f"{edited}.jsonl").write_text('{"id": "sample-1", "input": "mine"}')
        assert f'tasks = "{next_file}.jsonl"' in run("tasks", "--from-traces").out
        assert written(path) == {"mine": None}


def test_automated_inputs_do_not_fill_the_file(store, take, run):
    take(
        [{"task": f"check node {n}"} for n in range(200)] + [{"task": word} for word in ("refund", "cancel")]
    )
    run("tasks", "--from-traces", "--limit", "4")
    assert {"refund", "cancel"} < written(store.workspace / "tasks.jsonl").keys()


def test_a_redacted_task_seals_every_trace_behind_it(store, take, run):
    names = [f"{a}{b}" for a in "abcdef" for b in "ghijkl"]
    take([{"task": f"{name} {who}@example.com", "outcome": 0} for name in names for who in ("ann", "bob")])
    assert run("tasks", "--from-traces", "--json").json["tasks"] == len(names)
    holdout = read_holdout(store, read_settings(store.workspace))
    open_inputs = [
        each.task for each in TracePool(store.traces, store.traces.pin(), holdout.hashes).failures(99, 0)
    ]
    assert 0 < len(open_inputs) == 2 * len(set(open_inputs)) < len(names)


def test_with_no_traces_nothing_is_written(store, run):
    said = run("tasks", "--from-traces")
    assert said.status == 1 and "apexflow ingest" in said.err
    assert not (store.workspace / "tasks.jsonl").exists()


def test_a_task_whose_answer_was_looked_up_is_no_example(store, take, run):
    looked_up = {"actions": "call track(5)\nresult track: Friday", "output": "On Friday."}
    take([{"task": f"Where is parcel {n}?", "outcome": 1, **looked_up} for n in "ab"] + LOG[:1])
    run("tasks", "--from-traces")
    tasks = read_task_file(store.workspace, store.workspace / "tasks.jsonl", "main", DomainSettings())
    store.traces.add([as_trace(Evaluation("p", task, 0, 0, Result(output="No idea."))) for task in tasks])
    pool = TracePool(store.traces, store.traces.pin())
    evidence = Evidence("examples", Profile(prompt=""), pool, None, 2000, 0, train=tasks)
    assert (len(tasks), [each.output for each in pool_of(evidence)]) == (3, ["right"])


def test_an_answer_with_a_redacted_detail_is_expected_only_where_the_input_has_it(store, take, run):
    asked = ("Where do I write?", "Write to jo@home.example.")
    take([{"task": task, "output": "Mail jo@home.example", "outcome": 1} for task in asked])
    assert "Left out 1 answer with a redacted detail" in run("tasks", "--from-traces").out
    assert written(store.workspace / "tasks.jsonl") == {asked[0]: None, "Write to [email].": "Mail [email]"}


@pytest.mark.parametrize(
    ("agent", "expected", "told"),
    [
        ('tools = "tools.json"', None, "Left out 1 answer that came after a call"),
        ("", "Done.", "The built-in agent runs no tool"),
        ('run = "a:b"', "Done.", "your agent must run its tools"),
    ],
)
def test_the_built_in_agent_is_not_expected_to_claim_what_a_tool_did(store, take, run, agent, expected, told):
    (store.workspace / "apexflow.toml").write_text(f"[agent]\n{agent}")
    actions = "call cancel(5)\nresult cancel: ok"
    take([{"task": "Cancel it.", "actions": actions, "output": "Done.", "outcome": 1}])
    assert told in " ".join(run("tasks", "--from-traces").out.split())
    assert written(store.workspace / "tasks.jsonl") == {"Cancel it.": expected}


@pytest.mark.parametrize(("asked", "notes"), [("", 1), ("[email]", 0)])
def test_a_task_file_that_expects_a_mark_of_redaction_is_warned_of(tmp_path, asked, notes):
    world = World(tmp_path)
    rows = [
        row | {"input": f"{row['input']} {asked}", "expected": "Mail [email]"} for row in world.tasks["main"]
    ]
    write_jsonl(tmp_path / "main.jsonl", rows)
    (domain,) = read_domains(world.store, read_settings(tmp_path))
    assert sum("a mark of redaction" in note for note in domain.notes) == notes


def test_a_small_sample_of_a_large_log_fills_every_split_in_its_share(store, take):
    words = ("".join(letters) for letters in itertools.product("bcdfgh", repeat=4))
    take([{"task": f"{word} {word[::-1]}x", "output": "yes", "outcome": 1} for word in words])
    drawing.draw_tasks(store, 200, drawing.Logs(answered=True))
    (domain,) = read_domains(store, read_settings(store.workspace))
    assert [len(tasks) / 200 for _, tasks in domain.splits()] == pytest.approx([0.3, 0.2, 0.5], abs=0.1)
