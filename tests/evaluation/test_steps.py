"""Steps of conversations as tasks: how they are drawn, grouped, sealed and forgotten."""

import json
from collections import defaultdict

import pytest

from apexflow import Store
from apexflow.core.examples import TASK_SOURCE, Entry, Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.settings import read_settings
from apexflow.core.trace import Trace
from apexflow.evaluation.agents.outside import request_for
from apexflow.evaluation.conversations import group_names
from apexflow.evaluation.evaluator import Evaluation
from apexflow.evaluation.loading import find_scorer
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.evaluation.splits import record_splits
from apexflow.evaluation.step_tasks import good_steps
from apexflow.evaluation.task_file import read_task_file
from apexflow.files.transcript import steps_of
from apexflow.releases.own_texts import read_own
from tests.evaluation.shop import GREETING, POLICY, WELCOME, Shop, called, chat, log, said, tool
from tests.releases.shipping import ship
from tests.world import set_baseline, write_jsonl


@pytest.fixture
def shop(tmp_path, apexflow):
    return Shop(tmp_path, apexflow)


def splits_by(key, domain):
    found = defaultdict(set)
    for split, tasks in domain.splits():
        for task in tasks:
            found[key(task)].add(split)
    return found


def scenario_of(name):
    return name.split("-")[1]


def test_a_step_is_the_turns_so_far_and_what_the_agent_did_next(shop):
    shop.take(
        [{"id": "a", "messages": chat(1), "outcome": 1}, {"id": "b", "messages": chat(2), "outcome": 0}]
    )
    rows = shop.draw()
    assert [row["expected"] for row in rows] == [
        WELCOME,
        [{"name": "find_order", "arguments": {"order": "ORD17926"}}],
        "Your order ORD17926 has been shipped, and will be with you soon.",
    ]
    assert {(row["group"], row["from_trace"]) for row in rows} == {("a", "a")}
    *_, call, result = turns = rows[-1]["input"]
    assert [turn["role"] for turn in turns] == ["user", "assistant", "user", "assistant", "tool"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]


def test_a_call_that_failed_is_no_task_and_a_chat_ends_where_a_result_is_missing(shop):
    turns = [
        said("user", "Cancel it."),
        *called("cancle", {}, "Error: no such tool"),
        *called("cancel", {}, "done"),
        called("notify", {}, "")[0],
        said("user", "Well?"),
        said("assistant", "It is cancelled."),
    ]
    shop.take([{"messages": turns, "outcome": 1}])
    assert [row["expected"][0]["name"] for row in shop.draw()] == ["cancel", "notify"]
    assert "cancle" not in (shop.folder / "tools.json").read_text()


def test_conversations_with_no_outcome_come_last_and_are_named(shop):
    shop.take([{"id": "a", "messages": chat(1)}, {"id": "b", "messages": chat(2), "outcome": 1}])
    assert {row["from_trace"] for row in shop.draw("--limit", 2)} == {"b"}
    assert "filled the limit" in shop.run("tasks", "--from-traces", "--steps", "--limit", 2).out
    assert {row["from_trace"] for row in shop.draw("--answered")} == {"b"}
    assert "No outcome is recorded for 1 conversation" in shop.run("tasks", "--from-traces", "--steps").out


def test_with_no_good_conversation_nothing_is_written(shop):
    shop.take([{"messages": chat(1), "outcome": 0}])
    before = {path: path.read_text() for path in shop.folder.glob("*.*")}
    ran = shop.run("tasks", "--from-traces", "--steps")
    assert ran.status == 1 and "No good conversation" in ran.err
    assert {path: path.read_text() for path in shop.folder.glob("*.*")} == before


def test_a_step_that_the_agent_has_no_room_for_is_left_out(shop):
    turns = [said("user", "Read it."), *called("read", {}, "word " * 8000), said("assistant", "It is long.")]
    shop.take([{"messages": turns, "outcome": 1}])
    assert len(shop.draw()) == shop.drawn["too_long"] == 1


@pytest.mark.parametrize("named", [True, False])
def test_trials_share_a_split_and_a_shared_greeting_joins_and_seals_nothing(shop, named):
    shop.take(log(named=named))
    rows = shop.draw()
    assert shop.drawn["groups"] == 60 and WELCOME not in [row["expected"] for row in rows]
    splits = splits_by(lambda task: scenario_of(task.id), shop.domain())
    assert [len(each) for each in splits.values()] == [1] * 60
    holdout, traces = shop.holdout(), shop.store.traces.sample(500)
    assert {trace.id for trace in traces if not holdout.touches(trace)} == {
        trace.id for trace in traces if splits[scenario_of(trace.id)] == {"train"}
    }
    assert not holdout.hashes & {trace.input_hash for trace in traces}
    exam = shop.domain().exam[0]
    assert holdout.quoted_in(f"Remember: {exam.input[2]['content']}") and not holdout.quoted_in(GREETING)


def test_ids_that_never_repeat_do_not_keep_trials_apart(shop):
    shop.take([record | {"task_id": record["id"]} for record in log(20)])
    shop.draw()
    assert shop.drawn["groups"] == 20


def test_a_limit_takes_from_every_group_and_another_draw_moves_no_conversation(shop):
    shop.take(log(named=False))
    assert len({row["group"] for row in shop.draw("--limit", 60)}) == 60
    record_splits(shop.store, [first := shop.domain()])
    drawn = {task.id for _, tasks in first.splits() for task in tasks}
    others = [row | {"group": f"renamed {row['group']}"} for row in shop.draw() if row["id"] not in drawn]
    write_jsonl(shop.folder / "tasks.jsonl", others)
    before, after = (splits_by(lambda task: scenario_of(task.id), each) for each in (first, shop.domain()))
    assert before == after


def test_a_conversations_own_tools_go_with_its_steps_as_the_owner_describes_them(shop):
    usual, wider = [tool("find_order")], [tool("find_order"), tool("refund")]
    (shop.folder / "prompt.md").write_text(POLICY)
    (shop.folder / "apexflow.toml").write_text('[agent]\ntools = "tools.json"')
    (shop.folder / "tools.json").write_text(json.dumps(own := [tool("find_order", "Mine.")]))
    shop.take([each | {"tools": wider if each["task_id"] == "s0" else usual} for each in log()])
    assert {row["group"] for row in shop.draw() if "tools" in row} == {"s0"}
    profile = Profile(prompt=POLICY, tools=own)
    sent = {task.group: request_for(profile, task, 0)["tools"] for task in shop.domain().tasks}
    assert (sent["s0"], sent["s1"]) == ([*own, tool("refund")], own)


def test_variables_are_read_back_from_the_logged_prompt(shop):
    (shop.folder / "prompt.md").write_text("Today is {{date}}.\nYou serve {{ name }}, on {{date}}.\n")
    prompts = ["Today is 1 May.\nYou serve Ann, on 1 May.", "You are another agent."]
    shop.take([{"id": f"r{n}", "messages": chat(n, 0, each), "outcome": 1} for n, each in enumerate(prompts)])
    assert [row["variables"] for row in shop.draw()] == [{"date": "1 May", "name": "Ann"}] * 2
    assert "Left out 1" in " ".join(shop.drawn["notes"])


def test_variables_are_read_back_from_a_tools_description(shop):
    (shop.folder / "prompt.md").write_text(POLICY)
    (shop.folder / "apexflow.toml").write_text('[agent]\ntools = "tools.json"')
    (shop.folder / "tools.json").write_text(json.dumps([tool("find_order", "Finds an order of {{shop}}.")]))
    shop.take([log()[0] | {"tools": [tool("find_order", "Finds an order of Harbour Goods.")]}])
    assert {row["variables"]["shop"] for row in shop.draw()} == {"Harbour Goods"}


def test_the_rules_of_a_release_are_not_read_as_a_variables_value(shop):
    (shop.folder / "prompt.md").write_text(prompt := "You serve {{name}}")
    set_baseline(store := Store(shop.folder), prompt)
    ship(store, Profile(prompt=prompt, rules=[Entry(text="Be brief.")]))
    shop.take([{"messages": chat(0, 0, "You serve Ann\n\nRules:\n- Be brief."), "outcome": 1}])
    assert [row["variables"] for row in shop.draw()] == [{"name": "Ann"}] * 3


def test_forgetting_a_conversation_forgets_the_runs_of_its_steps(shop):
    shop.take(log())
    shop.draw()
    first, *_, last = shop.domain().train
    runs = [as_trace(Evaluation("p", task, 0, 0, Result(output="No."))) for task in (first, last)]
    shop.store.traces.add(runs)
    gone = shop.run("forget", first.from_trace, "--json").json
    assert (set(gone["traces"]), gone["task_files"]) == ({first.from_trace, runs[0].id}, ["tasks.jsonl"])


def test_forgetting_names_the_release_and_the_file_that_hold_one_of_its_steps(shop):
    settings = shop.folder / "apexflow.toml"
    settings.write_text(settings.read_text().replace('"tasks.jsonl"', '"evals/steps.jsonl"'))
    shop.take(log())
    shop.draw()
    step = shop.domain().train[0]
    source = Source(trace=TASK_SOURCE + step.id, input_hash=step.hash)
    example = Example(input=step.text, output="Done.", source=source)
    ship(shop.store, Profile(prompt=POLICY, examples=Examples(fixed=(example,))))
    gone = shop.run("forget", step.from_trace, "--json").json
    assert (gone["releases"], gone["task_files"]) == ([1], ["evals/steps.jsonl"])


def test_the_unscored_beginning_of_a_failed_conversation_gives_no_step(shop):
    begun = [{"id": f"begun-{n}", "messages": chat(n)[:-1]} for n in range(20)]
    begun[9]["messages"][-1] = said("assistant", "Another answer than the failed conversation got.")
    shop.take([*begun, *({"messages": chat(n), "outcome": 0} for n in range(10))])
    assert {row["from_trace"] for row in shop.draw()} == {f"begun-{n}" for n in range(9, 20)}


def test_init_takes_the_recorded_prompt_and_tools(shop):
    assert "No trace records" in shop.run("init", "--from-traces").err
    old = {"messages": chat(9, 0, "An older prompt."), "tools": [tool("gone")]}
    offered = shop.take([old, *(each | {"tools": [tool("find_order")]} for each in log(2))])
    assert "apexflow init --from-traces" in " ".join(offered.out.split())
    before = (shop.folder / "apexflow.toml").read_text().splitlines()
    assert shop.run("init", "--from-traces", "--json").json["written"] == ["prompt.md", "tools.json"]
    assert (shop.folder / "prompt.md").read_text().strip() == POLICY.strip()
    assert json.loads((shop.folder / "tools.json").read_text()) == [tool("find_order")]
    after = (shop.folder / "apexflow.toml").read_text().splitlines()
    assert [line for line in after if line != 'tools = "tools.json"'] == before != after
    assert shop.run("init", "--from-traces", "--json").json["written"] == []
    assert "--from-traces" not in shop.take(log(1)).out


def test_the_owners_prompt_tools_and_tasks_are_never_replaced(shop):
    mine = {
        "prompt.md": "Mine.",
        "tools.json": json.dumps([tool("mine")]),
        "tasks.jsonl": '{"input": "mine"}',
        "apexflow.toml": '[agent]\ntools = "tools.json"',
    }
    for name, text in mine.items():
        (shop.folder / name).write_text(text)
    shop.take(log(2))
    written = shop.run("init", "--from-traces", "--json").json["written"]
    assert written == ["prompt-from-traces.md", "tools-from-traces.json"]
    shop.draw()
    assert (shop.drawn["file"], shop.drawn["other_prompt"]) == ("tasks-from-traces.jsonl", 4)
    assert {name: (shop.folder / name).read_text() for name in mine} == mine


FORMATS = ["claude-code-codex", "langfuse", "langsmith", "letta-multi-agent-cli", "openai-chat"]
FORMATS += ["otel-any-agent", "otel-flat-spans", "otlp-genai-tempo-jaeger", "otlp-openinference"]


@pytest.mark.parametrize("name", FORMATS)
def test_steps_of_public_logs_can_be_sent_and_scored(shared, shop, name):
    (shop.folder / "apexflow.toml").write_text("[model]\ncontext = 128000")
    shop.run("ingest", shared / "data" / "formats" / name)
    rows, settings = shop.draw(), read_settings(shop.folder)
    tasks = read_task_file(shop.folder, shop.folder / "tasks.jsonl", "main", settings.domains["main"])
    assert len(find_scorer(shop.folder, settings.domains["main"].scorer).prepare(tasks)) == len(rows)
    assert shop.drawn["calls"]
    own = read_own(shop.store, settings)
    for task in tasks:
        request = request_for(Profile(prompt=own.prompt, tools=own.tools), task, 0)
        calls = [call["id"] for turn in request["messages"] for call in turn.get("tool_calls", ())]
        assert sorted(turn["tool_call_id"] for turn in request["messages"] if turn["role"] == "tool") == calls
        offered = {each["function"]["name"] for each in request["tools"]}
        assert isinstance(task.expected, str) or {call["name"] for call in task.expected} <= offered


def test_tau_bench_trials_are_mostly_found_without_their_ids(shared, shop):
    logs = shared / "data" / "traces" / "tau-bench-airline"
    shop.run("ingest", logs, "--map", "messages=traj", "--map", "outcome=reward")
    good = [trace for trace in shop.store.traces.sample(500) if trace.outcome]
    names = group_names([trace.model_copy(update={"task_id": None}) for trace in good])
    groups = defaultdict(set)
    for trace in good:
        groups[trace.task_id].add(names[trace.id])
    assert sum(len(each) > 1 for each in groups.values()) <= 3 and len(set(names.values())) >= 25


def test_a_turn_with_a_redacted_detail_is_a_step_only_after_the_user_gave_one():
    turns = [
        said("user", "Forward it."),
        *called("forward", {"to": "[email]"}, "sent"),
        said("assistant", "It went to [email]."),
        said("user", "Send a copy to [email]."),
        *called("forward", {"to": "[email]"}, "sent"),
    ]
    run = Trace(id="a", task="Forward it.", input_hash="a", messages=steps_of(turns))
    assert [step.at for step in good_steps(run)] == [5]


@pytest.mark.parametrize("first_kept", [0, 1], ids=["an earlier step first", "a later step first"])
def test_a_conversation_keeps_its_split_under_another_id(shop, first_kept):
    shop.take(log(named=False)[::3])
    rows = shop.draw()
    write_jsonl(shop.folder / "tasks.jsonl", rows[first_kept::2])
    record_splits(shop.store, [first := shop.domain()])
    renamed = [row | {key: f"new {row[key]}" for key in ("group", "from_trace")} for row in rows]
    write_jsonl(shop.folder / "tasks.jsonl", renamed[1 - first_kept :: 2])
    before, after = (splits_by(lambda task: scenario_of(task.id), each) for each in (first, shop.domain()))
    assert len(before) == 60 and before == after
