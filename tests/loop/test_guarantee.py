"""Data as owners have it, with an agent that no change can really help. Then the same with a real gain."""

import json
import random
from difflib import SequenceMatcher
from statistics import fmean

import pytest

from apexflow import exam_archive, self_improve
from apexflow.core.progress import listen
from apexflow.core.settings import read_settings
from apexflow.evaluation.loading import read_domains
from apexflow.loop.intake import take_in
from apexflow.report.failures import find_failures
from tests.releases.shipping import ROWS
from tests.world import Said, World, make_tasks, offering, write_jsonl

GOOD, LABELS = "Always be GOOD.", "abcdef"
QUESTIONS = [row["input"] for row in ROWS]


def typo(text):
    at = len(text) // 2
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def copying(folder, tasks, logs=(), **sections):
    """It gives the label of the most similar example or, with the good rule, mostly the right one."""
    world = World(folder, loop={"slots": ["examples"], "budget": 900}, **sections)
    write_jsonl(folder / "main.jsonl", tasks)
    labels = {task["input"]: task["expected"] for task in tasks}
    if logs:
        take_in(world.store, [write_jsonl(folder / "logs.jsonl", logs)], {})

    def answer(request):
        asked, turns = request["task"]["input"], [each["content"] for each in request["messages"][1:-1]]
        if "GOOD" in request["system_prompt"]:
            return labels.get(asked, "a")
        shown = zip(turns[::2], turns[1::2], strict=True)
        return max(shown, key=lambda each: SequenceMatcher(None, asked, each[0]).quick_ratio(), default="aa")[
            1
        ]

    world.answer = answer
    return world


def labelled(count):
    draw = random.Random(0)
    return [
        {"id": f"t{n}", "input": text, "expected": draw.choice(LABELS)}
        for n, text in enumerate(QUESTIONS[:count])
    ]


def only_a_real_gain_is_released(world):
    assert self_improve(world.store).releases == []
    report = self_improve(world.store, world.config(slots=["rules"]), propose=offering(GOOD))
    assert report.releases == [1], report.ticks[0]


@pytest.mark.parametrize(
    "copy", [typo, lambda text: f"Customer: {typo(text)}", lambda text: typo(text.upper()) + " thx"]
)
def test_near_copies_in_logs(tmp_path, copy):
    tasks = labelled(160)
    logs = [{"task": copy(task["input"]), "output": task["expected"], "outcome": 1} for task in tasks]
    only_a_real_gain_is_released(copying(tmp_path, tasks, logs))


def test_the_owner_can_overrule_near_copies_and_is_told_how(tmp_path, apexflow):
    tasks = labelled(160)
    logs = [{"task": typo(task["input"]), "output": task["expected"], "outcome": 1} for task in tasks]
    world = copying(tmp_path, tasks, logs)
    assert (
        "are near-copies of one. To overrule that, set `near_copies = false`"
        in apexflow(tmp_path, "doctor").out
    )
    world.set(main={"near_copies": False})
    assert self_improve(world.store).releases == [1]


@pytest.mark.parametrize(
    ("detail", "three_files"),
    [("Order {n}{m}7.", False), ("Ref AB{m}{n}, {m}.5.2025", True), ("Thanks, {name}", False)],
)
def test_near_copies_in_tasks(tmp_path, detail, three_files):
    tasks = [
        task | {"id": f"t{n}-{m}", "input": f"{task['input']} {detail.format(n=n, m=m, name=name)}"}
        for n, task in enumerate(labelled(60))
        for m, name in enumerate(("Ann", "Bo", "Cy", "Dee", "Ed"), 1)
    ]
    world = copying(tmp_path, tasks)
    if three_files:  # Of the first twenty questions, one copy is in training and the rest in the exam.
        parts = {
            "a": tasks[:100:5],
            "b": tasks[100:150],
            "c": [t for t in tasks[:100] if t not in tasks[::5]] + tasks[150:],
        }
        world.set(
            main={
                "tasks": [write_jsonl(tmp_path / f"{name}.jsonl", rows).name for name, rows in parts.items()]
            }
        )
    only_a_real_gain_is_released(world)


def ids(world, split, first=1, last=99):
    query = f"SELECT task_id FROM evaluations WHERE split = '{split}' AND tick BETWEEN {first} AND {last}"
    return {row["task_id"].removeprefix("new-") for row in world.rows(query)}


EDITS = {
    "groups": lambda n, task: task | {"group": f"g{n}"},
    "pairs": lambda n, task: task | {"group": f"g{n // 2}"},
    "prefix": lambda n, task: task | {"id": f"new-{task['id']}", "input": f"Customer: {task['input']}"},
    "typos": lambda n, task: task | {"input": typo(task["input"])},
    "chats": lambda n, task: task | {"input": [{"role": "user", "content": task["input"]}]},
}


@pytest.mark.parametrize("change", [*EDITS, "old workspace", "old workspace, and failures first"])
def test_no_edit_of_the_file_puts_a_seen_task_in_the_exam_or_restores_the_budget(tmp_path, change):
    tasks = [task | {"expected": "right"} for task in labelled(160)]
    world = World(tmp_path, base=0, effects={"GOOD": 1})
    write_jsonl(tmp_path / "main.jsonl", tasks)
    exam = {task.id for task in read_domains(world.store, read_settings(tmp_path))[0].exam}
    world.chance = lambda r: "GOOD" in r["system_prompt"] and r["task"]["id"].removeprefix("new-") not in exam
    self_improve(world.store, propose=offering(GOOD))
    seen = ids(world, "train") | ids(world, "validation")
    if change not in EDITS:
        for path in world.store.folder.glob("splits.*"):
            path.unlink()
    if "failures" in change:
        find_failures(world.store, "live")
    write_jsonl(
        tmp_path / "main.jsonl", [EDITS.get(change, EDITS["groups"])(*each) for each in enumerate(tasks)]
    )
    now = {
        task.id.removeprefix("new-") for task in read_domains(world.store, read_settings(tmp_path))[0].exam
    }
    assert len(now) >= 30 and not now & seen and (now <= exam or change not in EDITS)
    world.chance = lambda r: "GOOD" in r["system_prompt"]
    exam_archive(world.store)
    assert world.store.state().last_look.k == 2


def test_seen_tasks_that_the_owner_gives_as_the_exam_stay_out_of_it_and_the_owner_is_told(tmp_path):
    world, tasks = World(tmp_path), make_tasks(300)
    self_improve(world.store, world.config(domains={"main": (tasks[:50], tasks[50:100])}), propose=offering())
    with listen(said := Said()):
        given = tasks[100:150], tasks[150:200], tasks[:50] + tasks[200:]
        self_improve(world.store, world.config(domains={"main": given}), propose=offering())
    assert any("50 tasks of main" in line and "the search has seen them" in line for line in said)


def test_no_spell_of_the_agents_lines_up_with_a_profile_in_the_exam(tmp_path):
    world = World(tmp_path, tasks=300)
    exam = []

    def answer(request):
        """Good for ten calls and bad for ten, in the exam. Before it, the rule seems to help."""
        if world.split(request) != "exam":
            return "right" if "GOOD" in request["system_prompt"] else "wrong"
        exam.append("GOOD" in request["system_prompt"])
        return "right" if (len(exam) - 1) // 10 % 2 else "wrong"

    world.answer = answer
    assert self_improve(world.store, propose=offering(GOOD)).releases == []
    for length in (1, 5, 10):
        assert 0.3 < fmean(is_new == bool(at // length % 2) for at, is_new in enumerate(exam)) < 0.7


@pytest.mark.parametrize("column", ["task_id", "group", "id"])
def test_a_trace_that_names_a_held_out_task_reaches_no_profile(tmp_path, column):
    tasks = [
        task | ({"group": f"ticket-{n}"} if column == "group" else {}) for n, task in enumerate(labelled(100))
    ]
    logs = [
        {
            column: task.get("group", task["id"]),
            "task": f"in other words {QUESTIONS[n + 100]}",
            "output": "a",
            "outcome": 1,
        }
        for n, task in enumerate(tasks)
    ]
    world = copying(tmp_path, tasks, logs)
    (domain,) = read_domains(world.store, read_settings(tmp_path))
    self_improve(world.store)
    shown = json.dumps([request["messages"][:-1] for request in world.requests])
    reached = {task["id"] for task, log in zip(tasks, logs, strict=True) if json.dumps(log["task"]) in shown}
    assert reached and reached <= {task.id for task in domain.train}


def test_an_agent_that_varies_is_run_several_times_on_each_exam_task_and_one_that_does_not_is_not(tmp_path):
    def runs(name, luck):
        world = World(tmp_path / name, tasks=300, base=0.4, effects={"GOOD": 0.2})
        world.answer = lambda r: "right" if random.Random(luck(r)).random() < world.chance(r) else "wrong"
        (check, *_) = self_improve(world.store, propose=offering(GOOD)).ticks[0].checks
        return sum(world.split(request) == "exam" for request in world.requests) / (2 * check.gain.tasks)

    assert runs("varies", lambda r: f"{r['seed']} {r['system_prompt']}") >= 2
    assert runs("steady", lambda r: r["task"]["id"]) < 1.3
