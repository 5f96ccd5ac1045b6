import json

import pytest

from apexflow.core.errors import InputError
from apexflow.models.server import Ollama
from tests.fake_ollama import CurrentOllama, Failure, FakeOllama
from tests.models.tiny_model import write_model
from tests.slots.scripted import rules
from tests.world import World, write_jsonl

LEVELS = ["low", "medium", "high"]
HELLO = [{"role": "user", "content": "hello"}]


def writer(server, context=4096):
    return Ollama(server.host, print).model("writer", context=context, timeout=5)


@pytest.mark.parametrize(
    ("levels", "sent"),
    [([False], False), ([True, False], False), (LEVELS, "low"), ([True], True), (["max"], "max")],
)
def test_a_model_is_asked_to_think_as_little_as_it_can(levels, sent):
    with CurrentOllama(levels=levels) as server:
        assert writer(server).chat(HELLO, max_tokens=9).text == "ok"
    assert server.requests[0]["think"] == sent


def test_gpt_oss_is_given_a_level_by_a_server_that_lists_none():
    with FakeOllama() as server:
        server._show = lambda: {"model_info": {"general.architecture": "gptoss"}}
        writer(server).chat(HELLO, max_tokens=9)
    assert server.requests[0]["think"] == "low"


def test_thinking_that_cannot_be_stopped_gets_room_and_is_counted():
    with CurrentOllama(lambda _: "fine", levels=LEVELS, thinks_for=2000) as server:
        model = writer(server)
        first, second = (model.chat(HELLO, max_tokens=9) for _ in range(2))
    assert (first.text, first.complete) == (second.text, second.complete) == ("fine", True)
    usage = second.usage
    assert (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens) == (1, 2001, 2000)
    assert usage.seconds > 0


def test_a_prompt_that_is_too_long_is_known_by_either_runners_words():
    own_words = Failure(400, "the prompt is longer than the context length currently available to the model")
    with CurrentOllama(lambda _: own_words) as server:
        for words in (1, 200):
            with pytest.raises(InputError, match="does not fit the 100-token context"):
                writer(server, 100).chat([{"role": "user", "content": "word " * words}], max_tokens=9)


def test_a_model_that_repeats_itself_gives_a_cut_off_reply_and_no_outage():
    with CurrentOllama(lambda _: Failure(500, "prediction aborted, token repeat limit reached")) as server:
        assert not writer(server).chat(HELLO, max_tokens=9).complete
    assert len(server.requests) == 1


def test_an_empty_reply_is_an_empty_answer():
    with CurrentOllama(lambda _: "") as server:
        reply = writer(server).chat(HELLO, max_tokens=9)
    assert (reply.text, reply.complete) == ("", True)


@pytest.mark.parametrize("thinking", [{}, {"levels": LEVELS, "thinks_for": 2000}])
def test_doctor_cycle_and_improve_work_from_an_import(
    tmp_path, monkeypatch, cache, apexflow, prefect_server, thinking
):
    write_model(tmp_path / "hub")
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: ["model.safetensors"])
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path / "hub")

    def reply(request):
        asked = request.get("format", {}).get("properties", {})
        return json.dumps(rules("Always be GOOD.") if "rules" in asked else {"principles": []})

    with CurrentOllama(reply, **thinking) as server:
        model = {"host": server.host, "name": "hf:Owner/Tiny"}
        world = World(tmp_path / "work", base=0.3, effects={"GOOD": 0.6}, model=model)
        assert apexflow(world.folder, "doctor", "--json").json["ok"]
        assert apexflow(world.folder, "improve", "--json").json["live"] == 1
        assert world.live_rules == ["Always be GOOD."]

        other = World(tmp_path / "other", model=model)
        logs = [{"task": f"request {n}", "output": "sorry", "outcome": n % 2} for n in range(20)]
        assert apexflow(other.folder, "ingest", write_jsonl(tmp_path / "logs.jsonl", logs)).status == 0
        assert "Always be GOOD." in json.dumps(apexflow(other.folder, "cycle", "--json").json)
