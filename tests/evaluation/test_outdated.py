"""Tasks whose expected answer is no longer right."""

import json

import pytest

from apexflow.evaluation.holdout import Holdout
from tests.evaluation.shop import POLICY, Shop, chat, log, tool
from tests.world import make_tasks, write_jsonl


@pytest.fixture
def shop(tmp_path, apexflow):
    return Shop(tmp_path, apexflow)


def with_tools(shop, *tools, scorer="step"):
    (shop.folder / "prompt.md").write_text(POLICY)
    settings = f'[agent]\ntools = "tools.json"\n[domains.main]\nscorer = "{scorer}"'
    (shop.folder / "apexflow.toml").write_text(settings)
    (shop.folder / "tools.json").write_text(json.dumps(tools))


@pytest.mark.parametrize(
    ("changed", "why"),
    [
        ({"name": "look_up"}, "there is no tool find_order"),
        ({"parameters": {"required": ["order", "region"]}}, "find_order needs region"),
        ({"parameters": {"properties": {"number": {}}}}, "find_order takes no order"),
    ],
)
def test_steps_that_a_changed_tool_does_not_allow_are_left_out(shop, changed, why):
    with_tools(shop, usual := tool("find_order"))
    shop.take(log())
    rows = shop.draw()
    assert (len(shop.domain().tasks), shop.domain().warnings) == (len(rows), [])
    with_tools(shop, usual | {"function": usual["function"] | changed})
    (warning,) = (domain := shop.domain()).warnings
    assert "Left out 120 steps" in warning and why in warning
    assert len(domain.tasks) == len(rows) - 120 and all(isinstance(t.expected, str) for t in domain.tasks)


def test_the_owners_tasks_that_a_tool_does_not_allow_are_kept_and_pointed_out(shop):
    with_tools(shop, tool("find_order"), scorer="tool_call")
    calls = [{"name": "find_order" if n else "look_up", "arguments": {"order": str(n)}} for n in range(60)]
    rows = [task | {"expected": call} for task, call in zip(make_tasks(60), calls, strict=True)]
    write_jsonl(shop.folder / "tasks.jsonl", rows)
    (warning,) = (domain := shop.domain()).warnings
    assert len(domain.tasks) == 60 and "in 1 task of main: there is no tool look_up" in warning


def test_steps_of_a_conversation_that_turns_out_to_have_failed_are_left_out(shop):
    shop.take(log())
    rows = shop.draw()
    shop.take([{"id": "run-7-0", "outcome": 0}])
    (warning,) = (domain := shop.domain()).warnings
    assert {row["from_trace"] for row in rows} - {task.from_trace for task in domain.tasks} == {"run-7-0"}
    assert "Left out 2 steps of main whose conversation is now recorded as a failure" in warning


def test_since_leaves_out_the_conversations_of_an_old_tool(shop):
    with_tools(shop, tool("find_order"))
    old = {"timestamp": "2026-03-01T23:59:00Z", "tools": [tool("find_order"), tool("retired")]}
    shop.take([each | (old if n < 30 else {"timestamp": "2026-03-02"}) for n, each in enumerate(log())])
    shop.draw()
    assert "that tools.json lacks, such as retired" in shop.drawn["notes"][0]
    assert len({row["group"] for row in shop.draw("--since", "2026-03-02")}) == 50
    assert shop.drawn["notes"] == []
    for options in ([], ["--steps"]):
        refused = shop.run("tasks", "--from-traces", "--since", "2026-03-03", *options)
        assert refused.status and "dated on or after 2026-03-03" in " ".join(refused.err.split())


def test_a_conversation_whose_steps_are_left_out_stays_sealed(shop):
    with_tools(shop, tool("find_order"))
    shop.take(log())
    shop.draw()
    exam = shop.domain().exam
    held_out = {task.from_trace for task in exam if task.group == exam[0].group}
    shop.take([{"id": name, "outcome": 0} for name in held_out])
    domain, traces = shop.domain(), shop.store.traces.fetch(sorted(held_out))
    assert held_out.isdisjoint(task.from_trace for task in domain.tasks)
    for holdout in (shop.holdout(), Holdout([domain.for_holdout])):
        assert traces and all(map(holdout.touches, traces))


def test_steps_of_a_turn_whose_conversation_failed_later_are_left_out(shop):
    shop.take([{"id": f"begun-{n}", "messages": chat(n)[:-1]} for n in range(60)])
    shop.draw()
    shop.take([{"messages": chat(7), "outcome": 0}])
    assert {f"begun-{n}" for n in range(60)} - {task.from_trace for task in shop.domain().tasks} == {
        "begun-7"
    }
