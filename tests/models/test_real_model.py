import json
import os
import re
import shutil
from pathlib import Path

import pytest

from apexflow.errors import InputError
from apexflow.models.launch import answers
from apexflow.models.server import open_ollama
from tests.world import toml

NAME = os.environ.get("APEXFLOW_TEST_MODEL")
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


def test_a_tick_on_a_real_model_finds_that_examples_help(tmp_path, apexflow, prefect_server):
    for name in ("prompt.md", "tasks.jsonl"):
        shutil.copy(DEMO / name, tmp_path)
    loop = {"slots": ["examples"], "ticks": 1, "budget": 130}
    settings = {"model": {"name": NAME, "context": 2048}, "agent": {"max_tokens": 12}, "loop": loop}
    (tmp_path / "apexflow.toml").write_text(toml(settings | {"rings": {"sample": 10}}))
    [tick] = apexflow(tmp_path, "improve", "--json").json["ticks"]
    [attempt] = tick["attempts"]
    assert attempt["verdict"] == "adopt" and attempt["gain"]["points"] > 0
    assert 0 < tick["cost"] <= loop["budget"]
