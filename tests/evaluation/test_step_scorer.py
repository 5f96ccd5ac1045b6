"""Step agreement, and the runs of an agent that returns its own messages."""

import json

import pytest

from apexflow.core.errors import OutageError
from apexflow.core.model import Model, Reply
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.evaluation.agents.function import FunctionAgent
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.meter import Meter
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.scorers.scorer import Scorer
from apexflow.evaluation.scorers.step import RUBRIC, StepJudge
from apexflow.slots.examples.choosing import gather
from apexflow.slots.writing.runs import shown_run
from apexflow.store.cache import Cache
from tests.evaluation.shop import called, said

ASKED = [said("user", "Yes."), said("assistant", "Sure?"), said("user", "Yes.")]
CANCEL = {"name": "cancel", "arguments": {"order": 7}}
SUMMARY = "The customer wants a refund that the policy does not allow."


class Agreeing(Model):
    name, digest, context = "judge", "judge", 8192

    def __init__(self):
        self.read = []

    def answer(self, request):
        self.read.append(json.loads(request.messages[-1]["content"]))
        return Reply(text='{"reason": "judged", "meets_rubric": true}')


def transfer(summary, urgent=True):
    return {"name": "transfer", "arguments": {"summary": summary, "urgent": urgent}}


@pytest.mark.parametrize(
    ("expected", "output", "score", "feedback"),
    [
        ([CANCEL], CANCEL, 1, None),
        ([CANCEL], f"<tool_call>{json.dumps(CANCEL)}</tool_call>", 1, None),
        ([CANCEL], CANCEL | {"arguments": {"order": 8}}, 0, "It called cancel with other arguments"),
        ([CANCEL], CANCEL | {"name": "refund"}, 0, "It called refund, where the good run called cancel"),
        ([CANCEL], [CANCEL, CANCEL], 0, "It called cancel, cancel, where"),
        ([CANCEL], "I have cancelled order 7.", 0, "It called no tool"),
        ([transfer(SUMMARY)], transfer("Wants a refund."), 1, "judged"),
        ([transfer(SUMMARY)], transfer("Wants a refund.", urgent=False), 0, "It called transfer with other"),
        ("Which order?", "which  order?", 1, None),
        ("Which order?", "What is the order's number?", 1, "judged"),
        ("Which order?", CANCEL, 0, "It called cancel, where the good run replied in words"),
        ("Which order?", "", 0, "It said nothing"),
        ('{"name": "Ann"}', '{"name": "Ann B"}', 1, "judged"),
    ],
)
def test_code_compares_calls_and_the_judge_only_words(expected, output, score, feedback):
    model = Agreeing()
    scored = StepJudge(RUBRIC, model)(Task(id="t", input=ASKED, expected=expected), Result(output=output))
    assert scored.score == score and (scored.feedback or "").startswith(feedback or "")
    assert len(model.read) == (feedback == "judged")


@pytest.mark.parametrize(
    "echoed", [[], ASKED, [said("system", "P"), ASKED[0], said("assistant", "Good."), *ASKED]]
)
def test_of_an_agent_that_goes_on_only_the_first_turn_is_scored(echoed):
    told = [*echoed, *called("cancel", {"order": 7}, "done"), said("assistant", "It is cancelled.")]
    task = Task(id="t", input=ASKED, expected=[CANCEL])
    assert StepJudge(RUBRIC, Agreeing())(task, Result(messages=told)).score == 1


RUN = [*called("find", {}, "too late to cancel"), said("user", "Cancel it."), said("assistant", "Done.")]
EXAMPLE = [said("system", "P"), said("user", "An example."), said("assistant", "Its answer.")]


@pytest.mark.parametrize("echoed", [[], [said("user", "Cancel it.")], [*EXAMPLE, said("user", "Cancel it.")]])
def test_the_writer_reads_the_whole_run_of_an_agent_with_an_environment(echoed):
    result = Result.model_validate({"score": 0, "feedback": "It broke the policy.", "messages": echoed + RUN})
    trace = as_trace(Evaluation("p", Task(id="t", input="Cancel it."), 0, 0, result))
    assert shown_run(trace, 1000).splitlines() == [
        "User: Cancel it.",
        "Agent calls find({})",
        "Result of find: too late to cancel",
        "User: Cancel it.",
        "Agent: Done.",
        "Feedback: It broke the policy.",
    ]
    assert (trace.output, trace.steps[0].tool) == ("Done.", "find")


def test_a_later_step_is_no_example_of_how_to_answer_the_first_turn():
    turns = [said("user", "Cancel it."), *called("find", {}, "order 7")]
    task = Task(id="a#3", input=turns, expected=[CANCEL], from_trace="a", group="a")
    trace = as_trace(Evaluation("p", task, 0, 0, Result(output="No.")))
    assert gather([task], [trace], None, 2000) == []


class Down(Agreeing):
    """For the tasks that end in one of these."""

    def __init__(self, *endings):
        super().__init__()
        self.endings = endings

    def answer(self, request):
        reply = super().answer(request)
        if self.read[-1]["task"].endswith(self.endings):
            raise OutageError("The judge is down.")
        return reply


def run_steps(folder, judge, numbers, ran):
    """As a race does. Only the even steps are in words, and so need the judge."""
    tasks = [Task(id=f"t{n}", input=f"step {n}", expected=[CANCEL] if n % 2 else "Hello.") for n in numbers]
    agent = FunctionAgent(lambda request: ran.append(request) or "Hi.", "1", 60)
    scorers = {tasks[0].domain: Scorer("step", StepJudge(RUBRIC, judge), calls=1)}
    return Evaluator(agent, scorers, Meter(Cache(folder), "test", 1000)).run(Profile(prompt="P"), tasks, 0)


def test_a_judge_that_is_down_stops_the_run_though_other_steps_need_no_judge(tmp_path):
    with pytest.raises(OutageError, match="The judge is down"):
        run_steps(tmp_path, Down(*"02468"), range(100), ran := [])
    assert len(ran) == 5


@pytest.mark.parametrize("numbers", [range(40), [0, 1] * 4], ids=["now and then", "on one task"])
def test_a_judge_that_fails_on_some_tasks_is_not_taken_to_be_down(tmp_path, numbers):
    assert sum(each.score is None for each in run_steps(tmp_path, Down("0"), numbers, [])) == 4
