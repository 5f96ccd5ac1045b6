import json

import pytest

from apexflow.core.contract import Contract
from apexflow.core.errors import InputError
from apexflow.core.examples import Example, Examples, Source
from apexflow.core.model import Model, Reply, chat_tokens
from apexflow.core.profile import Profile
from apexflow.core.progress import listen
from apexflow.core.spend import Spend
from apexflow.core.task import Task
from apexflow.core.topology import Node, Topology
from apexflow.core.values import input_hash
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.builtin import BuiltinAgent, Execution
from apexflow.slots.topology.graphs import equip, explore, neighbours
from tests.world import Said

TASK = Task(id="t", input="my parcel is late", expected="SECRET ANSWER", domain="d")
QUEUES = {"d": Contract(choices=("delivery", "billing"))}
FAULT = json.dumps({"ok": False, "problem": "Wrong queue."})


class Scripted(Model):
    name = digest = "scripted"

    def __init__(self, *replies, context=4096):
        self.replies, self.context, self.chats, self.schemas = list(replies), context, [], []

    def answer(self, request):
        messages, max_tokens, schema, *_ = request
        if chat_tokens(messages) + max_tokens > self.context:
            raise InputError("it does not fit")
        self.chats.append([turn["content"] for turn in messages])
        self.schemas.append(schema)
        reply = self.replies.pop(0)
        return reply if isinstance(reply, Reply) else Reply(text=reply)


def example(text, output):
    return Example(input=text, output=output, source=Source(trace=text, input_hash=input_hash(text)))


@pytest.fixture
def walk(meter):
    def run(model, stages="code", examples=(), task=TASK, **graph):
        topology = Topology(stages=[stage.split("|") for stage in stages.split()], **graph)
        profile = Profile(prompt="Route it.", examples=Examples(fixed=examples), topology=topology)
        agent = BuiltinAgent(model, 100, 0)
        result = agent.run(profile, task, 0, meter)
        assert meter.spent <= agent.most_calls(profile)
        assert "SECRET" not in str(model.chats)
        return result

    return run


def test_the_plain_graph_is_one_call(walk):
    assert walk(model := Scripted(" delivery\n")).output == "delivery"
    assert model.chats == [["Route it.", "my parcel is late"]]


@pytest.mark.parametrize("complete", [True, False])
def test_the_owner_is_told_of_replies_that_max_tokens_cut_off(walk, complete):
    with listen(said := Said()):
        walk(Scripted(Reply(text="It is", complete=complete)))
    assert ["raise `max_tokens`" in line for line in said] == [True] * (not complete)


def test_content_parts_reach_the_model_as_text(walk):
    parts = [{"type": "text", "text": "late"}, {"type": "tool_result", "content": "lost"}]
    walk(model := Scripted("delivery"), task=Task(id="t", input=[{"role": "user", "content": parts}]))
    assert model.chats[0][-1] == 'late\n{"content": "lost", "type": "tool_result"}'


def test_a_note_reaches_later_stages_but_not_its_own(walk):
    walk(model := Scripted("a late parcel", "shipping", "delivery"), "intake|dispatch code")
    assert "a late parcel" not in model.chats[1][-1]
    assert model.chats[2][-1] == "Request: a late parcel\n\nKind: shipping\n\nmy parcel is late"


def test_research_shows_near_cases_for_no_call_but_never_the_tasks_own(walk):
    pool = [example(TASK.input, "copied"), example("parcel lost", "delivery"), example("invoice", "billing")]
    walk(model := Scripted("delivery"), "research code", cases=Examples(pool=pool, nearest=1))
    assert model.chats[0][-1].splitlines()[1:3] == ["- parcel lost => delivery", ""]


def test_a_failed_review_loops_back_as_often_as_its_limit(walk, meter):
    model = Scripted("one", FAULT, "two", FAULT, "three", FAULT)
    assert walk(model, "code review", loops=[{"source": "review", "limit": 2}]).output == "three"
    assert model.chats[2][-2:] == ["one", "Wrong queue. Answer again."]
    assert meter.spent == 6


@pytest.mark.parametrize("review", [json.dumps({"ok": True, "problem": ""}), "not JSON"])
def test_a_review_that_names_no_fault_lets_the_answer_stand(walk, review):
    assert walk(Scripted("one", review), "code review", loops=[{"source": "review"}]).output == "one"


def test_two_loops_stay_within_the_stated_cost(walk, meter):
    model = Scripted("plan", "a", FAULT, "b", FAULT, "again", "c", FAULT)
    loops = [{"source": "review"}, {"source": "verify", "target": "plan"}]
    assert walk(model, "plan code review verify", loops=loops, contracts=QUEUES).output == "c"
    assert meter.spent == 8


def test_verify_sends_a_breach_back_with_the_contract(walk):
    model = Scripted("It is late.", "delivery")
    assert walk(model, "code verify", loops=[{"source": "verify"}], contracts=QUEUES).output == "delivery"
    assert "exactly one of: delivery, billing" in model.chats[1][-1]
    assert model.schemas == [None, None]


def test_verify_without_a_loop_holds_the_output_and_the_examples_to_the_contract(walk):
    model = Scripted('"delivery"')
    assert walk(model, "code verify", [example("invoice", "billing")], contracts=QUEUES).output == "delivery"
    assert model.schemas == [{"type": "string", "enum": ["delivery", "billing"]}]
    assert model.chats[0][1:3] == ["invoice", '"billing"']


def test_summarize_has_the_last_word(walk):
    result = walk(Scripted("I think delivery.", "delivery"), "code summarize")
    assert (result.output, result.actions) == ("delivery", "code: I think delivery.\nsummarize: delivery")


def test_examples_give_way_when_the_chat_does_not_fit(walk):
    walk(model := Scripted("delivery", context=350), "code", [example(c * 300, "x") for c in "ab"])
    assert model.chats[0] == ["Route it.", "b" * 300, "x", TASK.input]


def test_a_chat_and_fields_are_sent_as_turns_and_as_json(walk, meter):
    turns = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    model = Scripted("a", "b")
    for given in (turns, {"subject": "Größe"}):
        BuiltinAgent(model, 9, 0).run(Profile(prompt="P"), Task(id="t", input=given), 0, meter)
    assert model.chats == [["P", "user", "assistant", "user"], ["P", '{"subject": "Größe"}']]


def test_a_task_that_cannot_fit_is_a_missing_result(walk):
    with pytest.raises(RunFailed, match="does not fit"):
        walk(Scripted(context=50))


def test_a_model_that_only_reasons_gives_a_missing_result(walk):
    with pytest.raises(RunFailed, match="before it began to answer"):
        walk(Scripted(Reply(text="", complete=False)))


def test_verify_holds_a_call_to_the_tools_of_its_own_task(walk):
    task = Task(id="t", input={"tools": [{"name": "clock"}]}, domain="d")
    walk(model := Scripted("{}"), "code verify", task=task, contracts={"d": Contract(tool_call=True)})
    assert model.schemas[0]["properties"]["name"] == {"enum": ["clock"]}


def test_every_graph_that_ticks_can_reach_runs_whole_within_its_stated_cost():
    reached = {str(graph): graph for graph in (Topology(), *explore())}
    waiting = list(reached.values())
    for graph in waiting:
        for turn in range(3):
            near = neighbours(graph, has_contract=True, has_cases=True, turn=turn)
            waiting += [reached.setdefault(str(each), each) for each in near if str(each) not in reached]
    assert {node for graph in waiting for node in graph.nodes} == set(Node)
    cases = Examples(pool=[example("parcel lost", "delivery")], nearest=1)
    for graph in waiting:
        model = Scripted(*[FAULT] * 20)  # It fails every check, so that each loop is taken.
        model.spent = Spend()  # No meter, whose cache would write a file for each call.
        agent, profile = (
            BuiltinAgent(model, 100, 0),
            Profile(prompt="P", topology=equip(graph, QUEUES, cases)),
        )
        (walked := Execution(agent, model, profile, TASK, 0)).finish()
        assert {step.partition(":")[0] for step in walked.steps} == set(graph.nodes), graph
        assert len(model.chats) <= agent.most_calls(profile), graph
        assert all(note in "\n".join(model.chats[-1]) for note in walked.notes.values()), graph
