"""Tasks that ask one question of different images, files or variables."""

import base64
import json
import random

import pytest

from apexflow import SelfImproveConfig, Store, self_improve
from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.scan import scan
from apexflow.core.task import Task
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.splits import split_domains
from apexflow.slots.examples.choosing import gather
from apexflow.slots.writing.filter import EntryFilter
from tests.fake_ollama import FakeOllama
from tests.releases.shipping import ROWS
from tests.slots.scripted import question_of, rules, trace
from tests.world import World, offering, write_jsonl

ASKED = "Is the parcel in this photo damaged?"


def photo(n):
    return base64.b64encode(random.Random(n).randbytes(300)).decode()


def user(content, **more):
    return [{"role": "user", "content": content, **more}]


def parts(asked, part):
    return user([{"type": "text", "text": asked}, part])


SHAPES = {
    "url": lambda q, n: {"input": parts(q, {"type": "image_url", "image_url": {"url": f"shop/{n}"}})},
    "source": lambda q, n: {"input": parts(q, {"type": "image", "source": {"data": photo(n)}})},
    "beside": lambda q, n: {"input": user(q, images=[photo(n)])},
    "field": lambda q, n: {"input": {"question": q, "image": f"data:image/png;base64,{photo(n)}"}},
    "path": lambda q, n: {"input": {"question": q, "file": f"scans/{n}.pdf"}},
    "variable": lambda q, n: {"input": q, "variables": {"photo": f"data:image/png;base64,{photo(n)}"}},
    "variable path": lambda q, n: {"input": q, "variables": {"photo": f"photos/{n}.jpg"}},
}


def split(rows):
    tasks = [Task(id=f"t{n}", domain="d", **row) for n, row in enumerate(rows)]
    return list(split_domains({"d": [tasks]}, None)["d"].tasks.values())


def run_of(task):
    return as_trace(Evaluation("p", task, 0, 0, Result(output="no")))


@pytest.mark.parametrize("questions", [1, 12])
@pytest.mark.parametrize("shape", SHAPES)
def test_they_are_different_tasks_everywhere(shape, questions):
    asked = [ASKED, *(row["input"] for row in ROWS)][:questions]
    train, validation, exam = splits = split(
        SHAPES[shape](asked[n % questions], n) | {"expected": f"kind {n % 12}"} for n in range(72)
    )
    assert len({task.unit for part in splits for task in part}) == 72
    holdout, runs = Holdout([splits]), list(map(run_of, train))
    assert len({run.input_hash for run in runs}) == len(train)
    assert not any(map(holdout.touches, runs))
    assert all(holdout.touches(run_of(task)) for task in (*validation, *exam))
    assert holdout.touches(trace("logged", exam[0].text))
    assert max(len(text) for run in runs for text in run.texts()) < 300
    assert gather(train, [*runs, trace("logged", train[0].text, output="no")], None, 10_000) == []


def test_one_image_with_a_greeting_added_is_still_a_near_copy():
    rows = [
        SHAPES["url"](q, n) | {"expected": n % 3}
        for n in range(30)
        for q in [ASKED, f"Hi! {ASKED}"][: 1 + (n < 5)]
    ]
    assert len({task.unit for part in split(rows) for task in part}) == 30


def test_one_question_for_several_customers_is_still_one_task_and_an_example():
    rows = [
        {"input": row["input"], "expected": row["expected"], "variables": {"order": 1000 + 7 * n + at}}
        for at, row in enumerate(ROWS[:30])
        for n in range(3)
    ]
    splits = split(rows)
    assert len({task.unit for part in splits for task in part}) == 30
    assert gather(splits[0], [], None, 10_000)


@pytest.mark.parametrize("shape", ["source", "variable"])
def test_they_improve_through_a_whole_tick(tmp_path, shape):
    rule = "A dent counts as DAMAGE."
    with FakeOllama(lambda request: json.dumps(rules(rule))) as writer:
        world = World(tmp_path, model={"host": writer.host, "name": "writer"})
        (tmp_path / "prompt.md").write_text("You check parcels.")
        rows = [SHAPES[shape](ASKED, n) | {"id": f"p{n}", "expected": ["yes", "damaged"]} for n in range(80)]
        write_jsonl(tmp_path / "main.jsonl", rows)
        world.answer = lambda request: "damaged" if rule in request["system_prompt"] else "no"
        world.set(loop={"slots": ["rules", "examples"]})
        attempts = {each.slot: each for each in self_improve(world.store).ticks[0].attempts}
    assert world.live_rules == [rule]
    assert "No training task or trace can be an example" in attempts["examples"].reason
    question = question_of(writer.requests[0])
    assert ASKED in question and not any(photo(n)[:20] in question for n in range(80))


@pytest.mark.parametrize("shape", ["source", "variable"])
def test_a_rule_may_quote_the_question_that_they_share_but_not_one_customers(shape):
    shared, own = f"{ASKED} Say yes or no.", "my neighbour took the parcel in and then left it out"
    rows = [SHAPES[shape](asked, n) | {"expected": n} for n, asked in enumerate([own, *[shared] * 5])]
    train = sorted((task for part in split(rows) for task in part), key=lambda task: task.id)
    runs = list(map(run_of, train[:4]))
    kept = EntryFilter(Evidence("rules", Profile(prompt=""), None, None, 2000, 0, train=train), runs)
    entry = kept.entry(f'Asked "{shared}", look for dents.', runs[1:3])
    assert entry and not scan(Profile(prompt="").with_value("rules", [entry]), {r.id: r for r in runs})
    assert not kept.entry(f'Told "{own}", look for dents.', runs)
    logged = [run.model_copy(update={"source": "log"}) for run in runs]
    assert scan(Profile(prompt="").with_value("rules", [entry]), {r.id: r for r in logged})


def test_a_run_says_why_nothing_was_proposed(tmp_path, caplog):
    caplog.set_level("INFO", "apexflow")

    def reason(folder, slot, aside, **more):
        splits = [
            [{"input": f"question {n + first} {aside * (not first)}", "expected": "a"} for n in range(12)]
            for first in (0, 20)
        ]
        splits[1].append({"input": "a question that is held out", "expected": "b"})
        config = SelfImproveConfig(
            agent=lambda r: "no", prompt="P", domains={"d": splits}, slots=[slot], ticks=1
        )
        with FakeOllama(lambda request: json.dumps(rules())) as writer:
            (folder := tmp_path / folder).mkdir()
            (folder / "apexflow.toml").write_text(f'[model]\nhost = "{writer.host}"\nname = "writer"')
            return self_improve(Store(folder), config, **more).ticks[0].attempts[0].reason

    assert "kept from the writer" in reason(
        "a", "rules", "and, to quote it at some length, a question that is held out"
    )
    assert "The writer read the runs, and had nothing to add" in reason("b", "rules", "")
    assert "The writer was not asked" in reason("c", "principles", "")
    assert "`propose` gave no change" in reason("d", "rules", "", propose=offering())
    assert "runs scored 0" in caplog.text and "answered 'no', where 'a' was expected" in caplog.text
