import asyncio
import sys
import threading
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from apexflow.core.errors import InputError, OutageError
from apexflow.evaluation.agents import function
from apexflow.evaluation.agents.function import find_function
from apexflow.evaluation.loading import find_scorer
from apexflow.evaluation.scorers.scorer import SCORERS


def test_the_agent_gets_a_chat_and_never_the_answer(evaluate):
    seen = []
    assert evaluate(lambda request: seen.append(request) or "right").score == 1
    [request] = seen
    assert set(request) == {"task", "system_prompt", "messages", "topology", "seed", "evaluation"}
    assert request["task"] == {"id": "t0", "input": "Frage 0 ü"}
    assert request["messages"] == [
        {"role": "system", "content": "Be right."},
        {"role": "user", "content": "Frage 0 ü"},
    ]
    assert request["evaluation"] is True


def test_a_run_is_paid_for_once_until_the_version_changes(evaluate):
    seen = []

    def agent(request):
        seen.append(request)
        return "right"

    for version in ("1", "1", "2"):
        evaluate(agent, version=version)
    assert len(seen) == 2


def test_async_calls_overlap_up_to_the_limit_on_one_event_loop(evaluate):
    loops, running, most, together = set(), set(), [0], asyncio.Barrier(3)

    async def agent(request):
        loops.add(asyncio.get_running_loop())
        running.add(request["task"]["id"])
        most.append(len(running))
        await together.wait()
        running.remove(request["task"]["id"])
        return {"output": "right"}

    assert [each.score for each in evaluate(agent, count=9, concurrency=3, timeout=30)] == [1] * 9
    assert (len(loops), max(most)) == (1, 3)


def test_a_hung_function_is_a_missing_result(evaluate):
    never = threading.Event()
    done = evaluate(lambda request: never.wait(), timeout=0.05)
    never.set()
    assert done.score is None
    assert "no answer in 0.05 s (`timeout` under [agent])" in done.error


def test_a_hung_async_function_is_cancelled(evaluate):
    cancelled = threading.Event()

    async def agent(request):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    assert "no answer in" in evaluate(agent, timeout=3).error
    assert cancelled.wait(30)


def test_an_async_function_that_exits_does_not_stop_later_calls(evaluate):
    async def agent(request):
        return sys.exit(3) if request["task"]["id"] == "t0" else "right"

    first, second = evaluate(agent, count=2, timeout=30)
    assert ("exit(3)" in first.error, second.score) == (True, 1)


@pytest.mark.parametrize(
    "returned",
    [None, 7, {"answer": "right"}, {"output": None}, {"output": object()}, {"output": "x", "score": np.nan}],
)
def test_a_return_of_the_wrong_shape_is_a_missing_result(evaluate, returned):
    done = evaluate(lambda request: returned)
    assert done.score is None
    assert 'must return {"output": ...}' in done.error


def test_values_that_are_not_text_become_text_that_can_be_stored(evaluate):
    returned = {"output": {"b": 1}, "actions": ["a"], "files": None, "lesson": "cut \ud83d", "usage": 3}
    result = evaluate(lambda request: returned).result
    assert (result.output, result.actions, result.files, result.lesson) == ('{"b": 1}', '["a"]', (), "cut ?")


class RateLimited(Exception):
    response = types.SimpleNamespace(status_code=429)


def test_a_429_from_the_agents_own_client_is_waited_out_and_costs_one_call(evaluate, meter):
    errors = [RateLimited(), RateLimited()]

    def agent(request):
        if errors:
            raise errors.pop()
        return "right"

    assert (evaluate(agent).score, meter.spent) == (1, 1)


def test_an_agent_that_stays_busy_stops_the_run(evaluate):
    def agent(request):
        raise RateLimited

    with pytest.raises(OutageError, match="Lower `concurrency`"):
        evaluate(agent, count=10)


def test_a_secret_from_the_environment_is_hidden_but_a_common_word_is_still_an_answer(evaluate, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plum-tiger-lantern-river")
    monkeypatch.setenv("DB_PASSWORD", "right")

    def agent(request):
        if request["task"]["id"] == "t0":
            raise ValueError("bad key plum-tiger-lantern-river")
        return {"output": "right", "actions": "sent plum-tiger-lantern-river"}

    first, second = evaluate(agent, count=2)
    assert first.error == "the agent raised ValueError: bad key [hidden]"
    assert (second.score, second.result.actions) == (1, "sent [hidden]")


def test_a_secret_in_a_scorers_feedback_is_hidden(evaluate, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plum-tiger-lantern-river")
    scorer = find_scorer(tmp_path, lambda *_: {"score": 0, "feedback": "401 plum-tiger-lantern-river"})
    assert evaluate(lambda request: "right", scorer=scorer).result.feedback == "401 [hidden]"


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda output, task: 1 / 0, "the scorer raised ZeroDivisionError"),
        (lambda output, task: sys.exit(), "the scorer raised SystemExit"),
        (lambda output, task: float("nan"), "gave nan, not a number from 0 to 1"),
        (lambda output, task: 5, "gave 5, not a number"),
        (lambda output, task: "1", "gave '1', not a number"),
        (lambda output, task: None, "gave None, not a number"),
    ],
)
def test_a_broken_scorer_is_a_missing_result_that_is_told_once(evaluate, tmp_path, caplog, scorer, message):
    caplog.set_level("INFO", "apexflow")
    done = evaluate(lambda request: "right", count=2, scorer=find_scorer(tmp_path, scorer))
    assert [each.score for each in done] == [None, None]
    assert message in done[0].error
    assert caplog.text.count(message) == 1


def test_a_scorer_may_be_async_and_give_a_numpy_truth_value(evaluate, tmp_path):
    async def scorer(output, task):
        return np.bool_(output == task["expected"])

    assert evaluate(lambda request: "right", scorer=find_scorer(tmp_path, scorer)).score == 1


def test_the_agents_own_score_is_used_or_asked_for(evaluate):
    own = SCORERS["score"]
    assert evaluate(lambda request: {"output": "", "score": 0.25}, scorer=own).score == 0.25
    assert "return a `score`" in evaluate(lambda request: "right", scorer=own, version="2").error


def test_each_workspace_gets_its_own_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("one", "two"):
        (folder := tmp_path / name).mkdir()
        (folder / "own_agent.py").write_text(f"def answer(request): return {name!r}")
        assert find_function(folder, "own_agent:answer")({}) == name
    with pytest.raises(InputError, match="Cannot import 'own_agent:other'"):
        find_function(folder, "own_agent:other")


def test_a_credential_in_an_import_error_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SHOP_API_KEY", "made-up-value")
    (tmp_path / "leaky.py").write_text("import os\nraise ValueError('bad key ' + os.environ['SHOP_API_KEY'])")
    with pytest.raises(InputError, match=r"bad key \[hidden\]") as raised:
        find_function(tmp_path, "leaky:answer")
    assert "made-up-value" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("role", ["agent", "scorer", "scorer in a thread"])
def test_an_import_that_hangs_is_stopped_and_named(tmp_path, monkeypatch, evaluate, role):
    monkeypatch.setattr(function, "IMPORT_SECONDS", 0.01)
    monkeypatch.setattr(sys, "path", [*sys.path])
    module = f"hung_{role.replace(' ', '_')}"
    (tmp_path / f"{module}.py").write_text("import time\nfor _ in range(2000): time.sleep(0.01)")
    name = f"{module}:answer"
    with ThreadPoolExecutor() as pool, pytest.raises(InputError, match=rf"{name}.*0\.05 s.*`timeout`"):
        if role == "agent":
            evaluate(run=name, timeout=0.05)
        elif role == "scorer":
            find_scorer(tmp_path, name, timeout=0.05)
        else:
            pool.submit(find_scorer, tmp_path, name, timeout=0.05).result()


def test_an_import_may_take_longer_than_a_run_and_stays_in_the_main_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    code = "import threading, time\ntime.sleep(0.2)\nwhere = threading.current_thread()\nget = lambda: where"
    (tmp_path / "slow_start.py").write_text(code)
    assert find_function(tmp_path, "slow_start:get", timeout=0.01)() is threading.main_thread()
