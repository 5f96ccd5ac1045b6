import json
import random

import pytest

from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import input_hash
from apexflow.report.html.document import document
from apexflow.slots.failures.labels import Labels
from tests.world import World, read_domain, write_jsonl

TOPICS = {
    "billing": "invoice charged refund payment receipt card twice amount",
    "delivery": "parcel courier late tracking address package doorstep shipped",
    "account": "password login locked email username profile verify reset",
}


def tickets(count):
    draw = random.Random(0)
    for n in range(count):
        label = list(TOPICS)[n % 3]
        words = draw.sample(TOPICS[label].split(), 4)
        text = " ".join([*words, *("".join(draw.choices("bcdfgklmnp", k=7)) for _ in range(3))])
        yield {"id": f"t-{n}", "input": text, "expected": label}


@pytest.fixture
def world(tmp_path):
    """An agent that knows each true label, unless `world.slips` has another reply."""
    world = World(tmp_path, tasks=0)
    world.rows, world.slips = {row["id"]: row for row in tickets(200)}, {}
    truth = {name: row["expected"] for name, row in world.rows.items()}
    world.answer = lambda request: world.slips.get(name := request["task"]["id"], truth[name])
    write_jsonl(tmp_path / "main.jsonl", world.rows.values())
    world.domain = read_domain(tmp_path, "main", {"tasks": "main.jsonl"})
    world.train = {label: [t.id for t in world.domain.train if t.expected == label] for label in TOPICS}
    return world


def causes(found):
    return {group["cause"]: {task["id"] for task in group["tasks"]} for group in found["causes"]}


def test_failures_are_grouped_by_cause_with_no_writer_and_only_training_tasks_run(world, apexflow):
    billing, delivery, account = world.train.values()
    world.slips = (
        dict.fromkeys(billing[:4], "account")
        | dict.fromkeys(delivery[:3], "That is delivery.")
        | {name: {"output": name, "feedback": f"Ticket {name} timed out"} for name in account[:2]}
        | {account[2]: "pardon?"}
    )
    found = apexflow(world.folder, "failures", "--json").json
    assert causes(found) == {
        'answers "account" where "billing" is right': set(billing[:4]),
        "has the right answer, with more around it": set(delivery[:3]),
        "Ticket t-… timed out": set(account[:2]),
        "no cause in common": {account[2]},
    }
    shown, first = apexflow(world.folder, "failures").out, world.rows[min(account[:2])]
    assert f"gets 10 of {len(world.domain.train)} training tasks wrong" in shown
    assert all(part in shown for part in (first["input"], "account", f"Ticket {first['id']} timed out"))
    assert sorted(each["task"]["id"] for each in world.requests) == sorted(t.id for t in world.domain.train)


def test_the_writers_cause_names_the_same_mistake_and_no_other(world, apexflow):
    same, other = world.train["billing"][:2]
    world.slips = {same: "account", other: "delivery"}
    asked = {name: world.rows[name]["input"] for name in (same, other)}
    world.store.traces.add(
        [
            Trace(id=name, task=text, input_hash=input_hash(text), output="account")
            for name, text in asked.items()
        ]
    )
    world.store.causes.add(dict.fromkeys(asked, "It takes a card for a login"))
    found = apexflow(world.folder, "failures", "--json").json
    assert causes(found) == {"It takes a card for a login": {same}, "no cause in common": {other}}


def test_wrong_labels_are_pointed_out_here_and_in_the_report_until_they_are_corrected(world, apexflow):
    flipped, misspelt, missed = world.train["billing"][:3]
    world.slips = {missed: "delivery"}
    changes = {flipped: {"expected": "account"}, misspelt: {"expected": "biling"}}
    write_jsonl(
        world.folder / "main.jsonl", [row | changes.get(name, {}) for name, row in world.rows.items()]
    )
    assert "has not been run on training tasks" in document(world.store)
    found = apexflow(world.folder, "failures", "--json").json
    doubts = {task["id"]: task["doubt"] for group in found["causes"] for task in group["tasks"]}
    assert "tasks most like it" in doubts[flipped]
    assert "spell it as the agent does" in doubts[misspelt]
    assert doubts[missed] is None
    assert doubts[flipped].replace("'", "&#39;") in document(world.store)
    write_jsonl(world.folder / "main.jsonl", world.rows.values())
    assert "label looks wrong" not in (page := document(world.store))
    assert world.rows[missed]["input"] in page


def test_no_label_is_doubted_where_like_tasks_say_nothing_of_each_other():
    draw = random.Random(0)
    tasks = [Task(**row | {"expected": draw.choices(["yes", "no"], [85, 15])[0]}) for row in tickets(300)]
    labels = Labels(tasks)
    assert not any(labels.doubt(task, "yes") for task in tasks)


def test_a_run_that_quotes_a_held_out_task_is_counted_and_not_shown(world, apexflow):
    held_out = [world.domain.exam[0].text, world.domain.validation[0].text]
    world.slips = dict(zip(world.train["billing"], held_out, strict=False))
    found = apexflow(world.folder, "failures", "--json").json
    assert (found["wrong"], found["withheld"], found["causes"]) == (2, 2, [])
    assert not any(text in document(world.store) for text in held_out)


def test_an_answer_with_one_wrong_field_is_partly_right_and_named_by_that_field(world, apexflow):
    right = {"queue": "sales", "urgent": True, "language": "en"}
    write_jsonl(world.folder / "main.jsonl", [row | {"expected": right} for row in world.rows.values()])
    world.set(main={"scorer": "json"})
    world.answer = lambda request: json.dumps(right | {"urgent": False})
    found = apexflow(world.folder, "failures", "--json").json
    assert (found["wrong"], found["partly_right"]) == (0, found["tasks"])
    assert "gets urgent wrong" in found["causes"][0]["cause"]


def test_a_wrong_tool_call_in_a_list_is_named_by_what_is_wrong_in_it(world, apexflow):
    right = {"name": "refund", "arguments": {"order": 7}}
    write_jsonl(world.folder / "main.jsonl", [row | {"expected": right} for row in world.rows.values()])
    world.set(main={"scorer": "tool_call"})
    world.answer = lambda request: json.dumps([right | {"arguments": {"order": 8}}])
    assert "gets arguments wrong" in apexflow(world.folder, "failures", "--json").json["causes"][0]["cause"]


def test_words_where_a_call_is_right_are_not_named_as_a_fault_of_form(world, apexflow):
    right = {"name": "refund", "arguments": {"order": 7}}
    write_jsonl(world.folder / "main.jsonl", [row | {"expected": right} for row in world.rows.values()])
    world.set(main={"scorer": "tool_call"})
    world.answer = lambda request: "Please see our help pages."
    cause = apexflow(world.folder, "failures", "--json").json["causes"][0]["cause"]
    assert cause == "calls no tool"
