import json
import random

import pytest

from apexflow.core.task import Task
from apexflow.evaluation.copies import copies_among
from apexflow.evaluation.splits import split_domains
from tests.releases.shipping import ROWS

QUESTIONS = [row["input"] for row in ROWS[:40]]


def copies(rows):
    tasks = {(task := Task(id=str(n), input=a, expected=b)).hash: task for n, (a, b) in enumerate(rows)}
    return copies_among(tasks.values())


def ordered(answer):
    draw = random.Random(0)
    return [
        (f"{text} Order {n}.", answer(at, n))
        for at, text in enumerate(QUESTIONS)
        for n in draw.sample(range(9999), 5)
    ]


@pytest.mark.parametrize(
    "answer", [lambda at, n: at % 2, lambda at, n: None, lambda at, n: f"Order {n} is with team {at % 3}"]
)
def test_one_question_with_other_numbers_is_one_task(answer):
    assert sorted(map(len, copies(ordered(answer))[1].sets)) == [5] * 40


@pytest.mark.parametrize(
    "rows",
    [
        ordered(lambda at, n: n % 2),
        [(f"Is order {n} valid?", n % 7 == 0) for n in range(300)],
        [(f"What is {a} + {b}?", a + b) for a in range(15) for b in range(15)],
        [(row["input"], row["expected"]) for row in ROWS],
    ],
)
def test_tasks_that_only_share_a_template_stay_apart(rows):
    assert copies(rows)[1].sets == []


def test_within_a_template_only_the_same_numbers_make_a_copy():
    tasks, found = copies(
        [(f"Is order {n} valid?", n % 2) for n in range(300)] + [("Hi! Is order 7 valid?", 1)]
    )
    assert [
        [tasks[at].text for at in sorted(each, key=lambda at: tasks[at].text)] for each in found.sets
    ] == [["Hi! Is order 7 valid?", "Is order 7 valid?"]]
    assert [tasks[at].text for at in found.of("is odrer 12 valid")] == ["Is order 12 valid?"]
    assert not list(found.of("Is order 999 valid?"))


def test_no_two_bbh_tasks_are_merged(shared):
    files = list((shared / "data/tasks/bbh").glob("*.json"))
    for path in files:
        assert (
            copies((row["input"], row["target"]) for row in json.loads(path.read_text())["examples"])[1].sets
            == []
        )
    assert len(files) == 4


def test_near_copies_that_groups_keep_apart_are_pointed_out():
    rows = enumerate(ordered(lambda at, n: at % 2))
    tasks = [Task(id=str(n), input=a, expected=b, group=f"customer {n}", domain="main") for n, (a, b) in rows]
    (note,) = split_domains({"main": [tasks]}, None)["main"].notes
    assert "your groups keep them apart" in note
