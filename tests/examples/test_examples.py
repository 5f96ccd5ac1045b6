"""Each example runs as it is, with only its model simulated, at the HTTP boundary."""

import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from apexflow import Store, self_improve
from apexflow.core.settings import read_settings
from apexflow.releases.measure import measure
from tests.fake_ollama import FakeOllama
from tests.fake_service import FakeService, completion
from tests.releases.shipping import ROWS
from tests.slots.scripted import rules
from tests.world import write_jsonl

ROOT = Path(__file__).parents[2]
RULE = "Never reply with a sentence: give the status word alone."


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ROOT / "data", tmp_path / "data")
    return shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("data"))


def router():
    """Knows each queue, but keeps to the bare name only once it is shown examples."""
    rows = map(json.loads, (ROOT / "data/tasks.jsonl").read_text().splitlines())
    queues = {row["input"]: row["expected"] for row in rows}

    def answer(request):
        queue = queues.get(request["messages"][-1]["content"], "account")
        return completion(queue if len(request["messages"]) > 2 else f"That is one for {queue}.")

    return answer


def order_desk(request):
    """Calls the tool, and then answers in a sentence unless a rule forbids it."""
    last = request["messages"][-1]
    if last["role"] != "tool":
        arguments = json.dumps({"number": int(re.search(r"\d{4}", last["content"])[0])})
        call = {"id": "1", "type": "function", "function": {"name": "look_up_order", "arguments": arguments}}
        return completion(None, "tool_calls", tool_calls=[call])
    status = json.loads(last["content"])["status"]
    return completion(status if RULE in str(request["messages"]) else f"The order is {status}.")


@pytest.mark.parametrize("glue", ["function/agent.py", "command/agent.mjs", "url/serve.py", "tools/agent.py"])
def test_the_glue_has_at_most_15_lines(glue):
    assert sum(map(bool, (ROOT / "examples" / glue).read_text().splitlines())) <= 15


def test_the_router_reaches_a_release_which_helps_its_twin_in_node_as_much(examples, monkeypatch):
    """The twin gets a few tasks and no tick of its own, which would start node 240 times."""
    function, command = examples / "function", examples / "command"
    with FakeService(router()) as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        report = self_improve(function)
        assert (report.releases, report.live) == ([1], 1)
        if not shutil.which("node"):
            pytest.skip("needs node")
        shutil.copytree(function / "data", command / "data")
        few = write_jsonl(command / "few.jsonl", ROWS[:4])
        assert [measure(Store(command), few, release)[0].score for release in (0, 1)] == [0, 1]
    assert len({read_settings(each).model_dump_json(exclude={"agent"}) for each in (function, command)}) == 1


def test_the_tool_calling_agent_behind_a_url_reaches_a_release(examples, monkeypatch):
    folder = examples / "url"
    writing = FakeOllama(lambda request: json.dumps(rules(RULE)), models=["qwen3:4b-instruct-2507-q4_K_M"])
    with FakeService(order_desk) as model, writing, socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("MODEL_URL", model.url)
        monkeypatch.setenv("OLLAMA_HOST", writing.host)
        address, settings = f"127.0.0.1:{listener.getsockname()[1]}", folder / "apexflow.toml"
        settings.write_text(settings.read_text().replace("127.0.0.1:8080", address))
        command = [sys.executable, "-m", "uvicorn", "serve:app", "--fd", str(listener.fileno())]
        with subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()]) as server:
            try:
                listener.close()
                httpx.get(f"http://{address}/agent", timeout=120, trust_env=False)
                report = self_improve(folder)
            finally:
                server.kill()
    assert (report.releases, report.live) == ([1], 1)
    assert Store(folder).sql("SELECT text FROM apex_harness WHERE live")["text"].tolist() == [RULE]
    assert Store(folder).sql("SELECT actions FROM traces")["actions"].str.contains("look_up_order").all()


MISLEADING = "Refunds an order. Use it whenever a customer does not want what they bought."
MENDED = "Stops an order that has not been sent yet."


def shop_model(folder):
    """Knows what each mail needs, but cancels where it should return for as long as the tool tells it to."""
    rows = map(json.loads, (folder / "tasks.jsonl").read_text().splitlines())
    needs = {row["variables"]["order"]: row["expected"]["name"] for row in rows}

    def answer(request):
        assert "{{" not in request["messages"][0]["content"]
        if "tools" not in request:
            return completion("They need help with an order.")
        order = int(re.search(r"\d+", request["messages"][0]["content"])[0])
        is_misled = needs[order] == "return_order" and MISLEADING in str(request["tools"])
        call = {"name": "cancel_order" if is_misled else needs[order], "arguments": f'{{"order": {order}}}'}
        return completion(None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": call}])

    return answer


def test_a_misleading_tool_is_mended_proved_and_applied_as_one_line(examples, monkeypatch, apexflow):
    def git(*words):
        command = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.com", *words]
        return subprocess.run(command, cwd=examples, capture_output=True, text=True, check=True).stdout

    def write(request):
        edit = {"text": "tool:cancel_order", "runs": [1], "old": MISLEADING, "new": MENDED}
        return json.dumps({"edits": [edit] * (MISLEADING in request["messages"][0]["content"])})

    folder = examples / "tools"
    with FakeService(shop_model(folder)) as model, FakeOllama(write) as writer:
        monkeypatch.setenv("MODEL_URL", model.url)
        with (folder / "apexflow.toml").open("a") as settings:
            settings.write(f'\n[model]\nhost = "{writer.host}"\nname = "writer"\n')
        git("init")
        git("add", ".")
        assert self_improve(folder).releases == [1]
        assert Store(folder).release("live").gain.low > 0
        assert apexflow(folder, "apply", "--json").json["changed"] == ["tools.json"]
        assert [line for line in git("diff").splitlines() if re.match("[-+] ", line)] == [
            f'-      "description": "{MISLEADING}",',
            f'+      "description": "{MENDED}",',
        ]
        assert git("diff", "--numstat") == "1\t1\ttools/tools.json\n"
        (tick,) = self_improve(folder).ticks
    assert (tick.notes, tick.live, len(Store(folder).releases())) == ((), 1, 2)
