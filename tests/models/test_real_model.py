import json
import os
import re
import shutil
from pathlib import Path

import pytest

from apexflow.core.errors import InputError
from apexflow.core.settings import read_settings
from apexflow.models.client import connect
from apexflow.models.models import Models
from apexflow.models.server import answers, open_ollama
from tests.world import toml, write_jsonl

NAME = os.environ.get("APEXFLOW_TEST_MODEL")
TOOL_USER = os.environ.get("APEXFLOW_TEST_TOOL_MODEL")
DEMO = Path(__file__).parents[2] / "data"

pytestmark = [
    pytest.mark.real_model,
    pytest.mark.skipif(
        not NAME, reason="set APEXFLOW_TEST_MODEL, e.g. to hf:HuggingFaceTB/SmolLM2-360M-Instruct"
    ),
]


def test_a_real_model_keeps_to_a_schema_and_nothing_is_cut_silently():
    question = [{"role": "user", "content": "What is the capital of France?"}]
    cities = ["Rome", "Paris"]
    with open_ollama(None, print) as ollama:
        model = ollama.model(NAME, context=512, timeout=120)
        held = model.chat(question, max_tokens=20, schema={"type": "string", "enum": cities})
        assert held.complete
        assert json.loads(held.text) in cities
        code = model.chat(question, max_tokens=20, schema={"type": "string", "pattern": r"^(?:\w\s)\d{2}$"})
        assert re.fullmatch(r"\w \d\d", json.loads(code.text))
        assert not model.chat(question, max_tokens=1).complete
        with pytest.raises(InputError, match="does not fit"):
            model.chat([{"role": "user", "content": "word " * 600}, *question], max_tokens=5)
    assert not answers(ollama.host)


@pytest.mark.skipif(not TOOL_USER, reason="set APEXFLOW_TEST_TOOL_MODEL, e.g. to hf:HuggingFaceTB/SmolLM3-3B")
def test_an_imported_model_chats_keeps_to_a_schema_and_calls_a_tool():
    question = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = {"name": "get_weather", "description": "The weather in a city now.", "parameters": city}
    with open_ollama(None, print) as ollama:
        model = ollama.model(TOOL_USER, context=1024, timeout=600)
        reply = model.chat(question, max_tokens=20)
        assert reply.complete and "Paris" in reply.text and not reply.usage.reasoning_tokens
        assert json.loads(model.chat(question, max_tokens=30, schema=city).text) == {"city": "Paris"}

        def say(messages):
            tools = [{"type": "function", "function": weather}]
            options = {"temperature": 0, "num_ctx": 1024, "num_predict": 80}
            return connect(ollama.host, 600).chat(model.name, messages, tools=tools, options=options).message

        asked = {"role": "user", "content": "What is the weather in Oslo?"}
        called = say([asked])
        [call] = called.tool_calls
        assert (call.function.name, call.function.arguments) == ("get_weather", {"city": "Oslo"})
        assert "17" in say([asked, called, {"role": "tool", "content": '{"celsius": 17}'}]).content


def test_a_real_model_goes_from_ingest_through_a_cycle_to_a_tick(tmp_path, apexflow, prefect_server):
    shutil.copy(DEMO / "prompt.md", tmp_path)
    tasks = [json.loads(line) for line in (DEMO / "tasks.jsonl").read_text().splitlines()]
    splits = {"train": tasks[34:], "validation": tasks[:24], "exam": tasks[24:34]}  # Each run takes a second.
    files = {split: write_jsonl(tmp_path / f"{split}.jsonl", rows).name for split, rows in splits.items()}
    traces = [json.loads(line) for line in (DEMO / "traces.jsonl").read_text().splitlines()]
    failed, good = ([each for each in traces if (each["outcome"] < 0.5) is bad] for bad in (True, False))
    write_jsonl(tmp_path / "logs.jsonl", [*failed[:2], *good[:2]])  # Few, since the writer reads them all.
    loop = {"slots": ["examples"], "ticks": 1, "budget": 130}
    settings = {"model": {"name": NAME, "context": 2048}, "agent": {"max_tokens": 12}, "loop": loop}
    settings |= {"domains.main": files, "rings": {"sample": 10}}
    (tmp_path / "apexflow.toml").write_text(toml(settings))
    with Models(read_settings(tmp_path)) as models:
        models.writer()  # The commands share this server, and its loaded model.
        assert apexflow(tmp_path, "ingest", "logs.jsonl", "--json").json["added"] == 4
        staged = apexflow(tmp_path, "cycle", "--json").json
        calls = apexflow(tmp_path, "sql", "FROM calls WHERE stage = 'cycle'", "--json").json
        [tick] = apexflow(tmp_path, "improve", "--json").json["ticks"]
    assert (staged["release"], staged["traces"], staged["failures"]) == (1, 4, 2)
    assert calls and all(call["output_tokens"] for call in calls)
    [attempt] = tick["attempts"]
    assert attempt["verdict"] == "adopt" and attempt["gain"]["points"] > 0
    assert 0 < tick["cost"] <= loop["budget"]
