"""Tasks with several accepted answers."""

import pandas as pd
import pytest

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.evaluation.contracts import check_answers, infer_contract
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.loading import find_scorer, given_domains
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.scorers.judge import Judge
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.evaluation.task_file import read_task_file
from apexflow.slots.examples.choosing import gather
from apexflow.slots.writing.runs import shown_run
from tests.evaluation.test_scorers import call, score
from tests.slots.scripted import Writer

CITY = ["Mumbai", "Bombay"]


def prepared(expected, scorer="exact"):
    return SCORERS[scorer].prepare([Task(id="t", input="Which city?", expected=expected)])[0]


@pytest.mark.parametrize(
    ("scorer", "expected", "right", "wrong"),
    [
        ("exact", CITY, ["mumbai", "Bombay", CITY], ["Delhi", "Mumbai, Delhi", ""]),
        ("exact", ["Mumbai", "", None], ["Mumbai"], ["", "null"]),
        ("number", [2, -2], ["x = 2", "x = -2"], ["3"]),
        ("contains", CITY, ["Mumbai, once Bombay"], ["Mumbai"]),
        ("contains", {"any_of": [CITY, "BOM"]}, ["Mumbai, once Bombay", "It is BOM."], ["Mumbai"]),
        ("json", CITY, [CITY], ['"Mumbai"', ["Mumbai"]]),
        ("json", {"any_of": [{"a": 1}, {"a": 2}]}, [{"a": 1}, {"a": 2}], [{"a": 3}]),
        ("tool_call", [call("a"), call("b")], [[call("b"), call("a")]], [call("a")]),
        ("tool_call", {"any_of": [call("a"), []]}, [call("a"), "No."], [call("b")]),
    ],
)
def test_any_accepted_answer_is_right(scorer, expected, right, wrong):
    assert score(scorer, expected, prepared(expected, scorer).answer) == 1
    assert [score(scorer, expected, each) for each in (*right, *wrong)] == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(("scorer", "expected"), [("exact", {"any_of": []}), ("number", [1, "many"])])
def test_an_answer_that_could_never_score_is_refused(scorer, expected):
    with pytest.raises(InputError, match="cannot read"):
        prepared(expected, scorer)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        ({"answer": CITY}, {}),
        ({"answer": '["Mumbai","Bombay"]'}, {}),
        ({"answer": "['Mumbai' 'Bombay']"}, {}),
        ({"answer": "[\u201cMumbai\u201d, \u201cBombay\u201d]"}, {}),
        ({"answer": '{"any_of": ["Mumbai", "Bombay"]}'}, {}),
        ({"answer": "Mumbai | Bombay|"}, {"separator": "|"}),
        ({"a": "Mumbai", "b": None, "c": "Bombay"}, {"map": {"expected": ["a", "b", "c"]}}),
    ],
)
def test_every_kind_of_file_can_give_several(tmp_path, suffix, cells, keys):
    frame, path = pd.DataFrame([{"input": "Which city?", **cells}]), tmp_path / f"tasks.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    (task,) = SCORERS["exact"].prepare(read_task_file(tmp_path, path, "d", DomainSettings(**keys)))
    assert task.answers == tuple(CITY)


@pytest.mark.parametrize(
    ("expected", "note"), [(CITY, "any one of its items"), ("Mumbai|Bombay", "`separator`")]
)
def test_the_owner_is_told_how_a_doubtful_answer_is_read(expected, note):
    splits = [
        [{"input": f"question {n + first}", "expected": expected} for n in range(20)] for first in (0, 20)
    ]
    assert note in given_domains(None, {"d": splits}, SCORERS["exact"])[0].notes[-1]


def test_contracts_and_examples_hold_answers_and_not_lists():
    task, newer = prepared(CITY), Contract(choices=("Bombay", "Delhi"))
    assert infer_contract([task] * 5).choices == ("Bombay", "Mumbai")
    check_answers("d", newer, [task])
    assert [gather([task], [], each, 1000)[0].output for each in (None, newer)] == CITY
    with pytest.raises(InputError, match="breaks the contract"):
        check_answers("d", Contract(choices=("Delhi",)), [task])


def test_the_writer_is_told_of_each_answer_and_never_that_a_right_one_was_wrong():
    def shown(output, scored):
        return shown_run(as_trace(Evaluation("p", prepared(CITY), 0, scored, Result(output=output))), 200)

    assert shown("Bombay", 1) == "User: Which city?\nAgent: Bombay"
    assert "Right answer: Mumbai" in shown("Delhi", 0) and "Bombay" in shown("Delhi", 0)


def test_each_answer_of_a_sealed_task_is_sealed():
    exam = Task(id="e", input="Who wrote it?", expected=["Samuel Langhorne Clemens", "the author Mark Twain"])
    assert Holdout([([], [], [exam])]).quoted_in("Say: the author Mark Twain.")


def test_a_judge_sees_each_answer_and_no_reasoning_and_a_step_may_be_either_call(tmp_path):
    model = Writer({"reason": "", "meets_rubric": True})
    Judge("Be right.", model)(prepared({"any_of": CITY}), Result(output="<think>Delhi?</think>Bombay"))
    assert "Mumbai\\nOr, just as right:\\nBombay" in model.prompts[0] and "Delhi" not in model.prompts[0]
    step, task = (
        find_scorer(tmp_path, "step"),
        Task(id="t", input="x", expected={"any_of": [call("a"), call("b")]}),
    )
    assert [step.score(task, Result(output=call(name))).score for name in "abc"] == [1, 1, 0]
