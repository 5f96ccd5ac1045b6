"""Named texts, tools and variables, from the owner's files to the agent and to production."""

import json

import pytest

from apexflow import Store, load, self_improve
from apexflow.core.edit import Edit
from apexflow.core.errors import InputError
from apexflow.core.examples import Entry
from apexflow.core.model import ChatRequest
from apexflow.core.profile import Profile
from apexflow.core.settings import read_settings
from apexflow.core.task import Task
from apexflow.core.values import digest
from apexflow.evaluation.agents.outside import request_for
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.recorded import set_key
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.task_file import distinct, to_task
from apexflow.files.tools import read_tools
from apexflow.loop.checks.red_team import noisy
from apexflow.releases.baseline import take_changes
from apexflow.releases.measure import measure
from apexflow.releases.own_texts import read_own
from apexflow.slots.writing.runs import shown_run
from tests.fake_ollama import Call, Failure, FakeOllama
from tests.fake_service import FakeService, completion
from tests.releases.shipping import ship
from tests.slots.scripted import Writer, drafted, trace
from tests.world import World, toml, write_jsonl

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer", "description": "Its number."}}}
FIND = {"name": "find", "description": "Finds a {{thing}}. Never use it."}
ANTHROPIC, OPENAI = (
    FIND | {"input_schema": SCHEMA},
    {"type": "function", "function": FIND | {"parameters": SCHEMA}},
)
OWN = {"prompt": "Serve {{who}}.", "texts": {"planner": "Plan for {{ who }}. Rush."}, "tools": [ANTHROPIC]}
LEARNED = Profile(
    **OWN,
    rules=[Entry(text="Never write {{who}}.")],
    edits=[
        Edit(old="Never use", text="Use", where="tool:find"),
        Edit(old="Rush", text="Think", where="planner"),
    ],
)
VALUES = {"who": r"{{thing}} \1", "thing": {"kind": "order"}}
FILLED = {
    "system_prompt": "Serve {{thing}} \\1.\n\nRules:\n- Never write {{who}}.",
    "texts": {"planner": r"Plan for {{thing}} \1. Think."},
    "tools": [ANTHROPIC | {"description": 'Finds a {"kind": "order"}. Use it.'}],
}


def workspace(folder, tools=(ANTHROPIC,), prompt=OWN["prompt"], **sections):
    (folder / "prompt.md").write_text(prompt)
    (folder / "plan.md").write_text(OWN["texts"]["planner"])
    (folder / "tools.json").write_text(json.dumps(tools))
    agent = '[agent]\ntools = "tools.json"\ntexts = { planner = "plan.md" }\n'
    (folder / "apexflow.toml").write_text(agent + toml(sections))
    return Store(folder)


def notice(store):
    settings = read_settings(store.workspace)
    return " ".join(take_changes(store, settings, read_own(store, settings), None))


def test_the_request_load_and_export_fill_the_owners_texts_once_and_nothing_else(tmp_path, apexflow, caplog):
    request = request_for(LEARNED, Task(id="1", input="Hi {{who}}", variables=VALUES), 0)
    assert request | FILLED == request and request["messages"][-1]["content"] == "Hi {{who}}"
    ship(workspace(tmp_path), LEARNED)
    apexflow(tmp_path, "export")
    assert json.loads((tmp_path / "release.json").read_text())["version"] == 3
    for live in map(load, (tmp_path, tmp_path / "release.json")):
        live.render("", variables=VALUES)["tools"][0]["input_schema"].clear()
        served = live.render("Hi {{who}}", variables=VALUES)
        assert served | FILLED == served and served["messages"] == request["messages"]
        with pytest.raises(InputError, match=r"no value for \{\{who\}\}"):
            live.render("Hi", variables={"thing": 1})
        assert live.render("Hi")["system_prompt"].startswith("Serve {{who}}.")
    assert caplog.text.count("leaves unfilled: who, thing") == 2


def test_what_has_none_of_them_is_stored_and_sent_as_before():
    bare, task, model = Profile(prompt="Hi"), Task(id="1", input="x"), Writer()
    assert (bare.id, bare.format_version) == (digest({"prompt": "Hi"}), 1)
    assert not {"texts", "tools", "variables"} & {
        *request_for(bare, task, 0),
        *bare.model_dump(),
        *task.model_dump(),
    }
    assert ChatRequest([], 9, None, 0, 1).key(model) == digest(model.digest, [], 9, None, 0, 0)
    assert ChatRequest([], 9, None, 0, 1, [OPENAI]).key(model) != digest(model.digest, [], 9, None, 0, 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "outcome"),
    [
        ("planner", "Rush", "Think", "planner"),
        ("tool:find", "Never use", "Use", "tool:find"),
        ("find", "Never use", "Use", "tool:find"),
        ("", "Never use", "Use", "tool:find"),
        ("planner", "Never use", "Use", "the text planner has no such passage"),
        ("tool:find", "Its number.", "Its name.", "the description of find has no such passage"),
        ("tool:find", "{{thing}}", "thing", "template variable"),
    ],
)
def test_the_writer_reads_each_text_and_names_the_one_that_it_edits(name, old, new, outcome):
    writer = Writer({"edits": [{"text": name, "old": old, "new": new}]})
    value, dropped = drafted("edits", writer, [trace(1, outcome=0)], parent=Profile(**OWN))
    assert outcome in dropped[0] if dropped else [edit.where for edit in value] == [outcome]
    assert all(text in writer.prompts[0] for pair in Profile(**OWN).own.by_name.items() for text in pair)


def test_the_owners_edit_of_a_tool_is_staged_with_what_was_learned(tmp_path):
    notice(store := workspace(tmp_path))
    ship(store, LEARNED, agent=read_settings(tmp_path).agent_name)
    workspace(tmp_path, [ANTHROPIC | {"description": "Looks things up."}])
    note = notice(store)
    assert "edit of the list of tools is live as release 2" in note and "dropped" in note
    live = store.profile(store.release("live").profile)
    assert (live.rules, live.edits, notice(store)) == (LEARNED.rules, LEARNED.edits[1:], "")


@pytest.mark.parametrize(
    ("tools", "why"),
    [
        ({"tools": []}, "does not hold a list"),
        ([{"name": "find", "Parameters": {"type": "object"}}], 'has "Parameters"'),
        (["find"], "tool 1 is not an object"),
        ([{"type": "web_search"}, {"type": "function"}], "tool 2 has no name"),
        ([ANTHROPIC, OPENAI], "tool 2 is the second with the name 'find'"),
        ([{"name": "find", "description": 7}], "not text"),
        ([{"name": "\ud800"}], "not valid JSON"),
    ],
)
def test_a_faulty_list_of_tools_is_refused(tmp_path, tools, why):
    with pytest.raises(InputError, match=why):
        notice(workspace(tmp_path, tools))


def test_an_older_workspace_refuses_tools_and_leaves_variables_to_its_agent(tmp_path):
    with pytest.raises(InputError, match="needs format 3"):
        notice(workspace(tmp_path, production={"format": 2}))
    world = World(tmp_path, tasks=1, production={"format": 2})
    (tmp_path / "prompt.md").write_text(OWN["prompt"])
    measure(world.store, tmp_path / "main.jsonl")
    assert world.requests[0]["system_prompt"] == OWN["prompt"]


@pytest.mark.parametrize(("prompt", "having"), [("Use {{schema}}.", 0), ("Use {{ schema }}.", 59)])
def test_a_task_without_a_value_is_named_before_any_run(tmp_path, apexflow, prompt, having):
    world = World(tmp_path, tasks=60, loop={"slots": ["examples"]})
    (tmp_path / "prompt.md").write_text(prompt)
    rows = world.tasks["main"]
    write_jsonl(
        tmp_path / "main.jsonl", [r | {"variables": {"schema": ""}} for r in rows[:having]] + rows[having:]
    )
    named = rf"Task 'main-{having or '[0-9]+'}' of main has no value for ..schema"
    for start in (lambda: self_improve(world.store), lambda: measure(world.store, tmp_path / "main.jsonl")):
        with pytest.raises(InputError, match=named):
            start()
    doctor = apexflow(tmp_path, "doctor")
    assert doctor.status == 1 and "has no value for" in doctor.out and not world.requests


def test_variables_tell_tasks_apart_outlast_noise_and_reach_the_writer():
    rows = [{"input": "My plan?", "expected": plan, "variables": json.dumps({"plan": plan})} for plan in "AB"]
    task, _ = sorted(distinct(to_task(row, "", "main") for row in rows), key=lambda task: task.expected)
    assert noisy(task, 0).variables == task.variables == {"plan": "A"}
    run = as_trace(Evaluation("p", task, 0, 0, Result(output="C")))
    assert shown_run(run, 100).startswith("{{plan}} is: A\nUser: My plan?\nAgent: C")


CALLED = {"name": "find", "arguments": {"id": 7}}
EARLIER = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"id": 6}'}}
CHAT = [
    {"role": "user", "content": "Six, then seven."},
    {"role": "assistant", "content": None, "tool_calls": [EARLIER]},
    {"role": "tool", "tool_call_id": "c", "content": "Found."},
]
SENT = [{"type": "function", "function": OPENAI["function"] | {"description": "Finds a pen. Never use it."}}]


def built_in_score(folder, model):
    store = workspace(folder, model=model, **{"domains.main": {"scorer": "tool_call"}})
    row = {"input": CHAT, "expected": CALLED, "variables": {"who": "Jo", "thing": "pen"}}
    return measure(store, write_jsonl(folder / "one.jsonl", [row]))[0].score


def test_the_built_in_agent_sends_its_tools_to_an_endpoint(tmp_path):
    call = EARLIER | {"function": {"name": "find", "arguments": '{"id": 7}'}}
    with FakeService(lambda request: completion(None, "tool_calls", tool_calls=[call])) as service:
        assert built_in_score(tmp_path, {"url": service.url, "name": "big"}) == 1
    (request,) = service.requests
    assert (request["tools"], request["messages"][0]["content"]) == (SENT, "Serve Jo.")


def test_the_built_in_agent_sends_its_tools_to_ollama(tmp_path):
    with FakeOllama(lambda request: Call(**CALLED)) as server:
        assert built_in_score(tmp_path, {"host": server.host, "name": "agent"}) == 1
    (request,) = server.requests
    assert request["tools"] == SENT
    assert request["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"id": 6}


def test_a_call_that_is_written_out_where_tools_are_offered_scores_nothing(tmp_path):
    written = f"<tool_call>{json.dumps(CALLED)}</tool_call>"
    with FakeService(lambda request: completion(written)) as service:
        scores = [built_in_score(tmp_path, {"url": service.url, "name": "big"}) for _ in range(2)]
    assert (scores, len(service.requests)) == ([0, 0], 1)
    with FakeOllama(lambda request: written) as server:
        assert built_in_score(tmp_path, {"host": server.host, "name": "agent"}) == 0


def test_a_model_that_takes_no_tools_is_told_of_them(tmp_path):
    def reply(request):
        return Failure(400, "agent does not support tools") if "tools" in request else json.dumps(CALLED)

    with FakeOllama(reply) as server:
        assert built_in_score(tmp_path, {"host": server.host, "name": "agent"}) == 1
    system, _, called, result = (turn["content"] for turn in server.requests[-1]["messages"])
    assert "Finds a pen." in system and '"id": 6' in called and "Found." in result


def test_a_missing_list_of_tools_is_not_called_bad_json(tmp_path):
    with pytest.raises(InputError, match=r"^Cannot read"):
        read_tools(tmp_path / "tools.json")


def test_settings_that_are_rewritten_keep_their_permissions(tmp_path):
    (path := workspace(tmp_path).workspace / "apexflow.toml").chmod(0o600)
    set_key(tmp_path, ("loop", "ticks"), 2)
    assert path.stat().st_mode & 0o777 == 0o600 and "ticks = 2" in path.read_text()
