import json

import pytest

from apexflow import self_improve
from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import NoAnswer
from apexflow.core.settings import Settings, parse
from apexflow.models.models import Models
from apexflow.runtime.doctor.checks import diagnose
from tests.slots.scripted import rules
from tests.world import World

HELLO = [{"role": "user", "content": "Hello"}]


def model(script, **keys):
    with Models(Settings(model={"command": ["sh", "-c", script], **keys})) as models:
        return models.writer()


def test_a_command_that_answers_in_a_code_fence_leads_to_a_release(tmp_path):
    command = ["sh", "-c", "cat > question; cat answer"]
    world = World(tmp_path, effects={"GOOD": 1}, base=0, tasks=80, model={"command": command})
    (tmp_path / "answer").write_text(
        f"Sure {{!}}\n```json\n{json.dumps(rules('Always be GOOD.'))}\n```\nMore?"
    )
    assert not any(check.failed for check in diagnose(world.store).checks)
    assert self_improve(world.store).live == 1
    assert world.live_rules == ["Always be GOOD."]
    question = (tmp_path / "question").read_text()
    assert "question about main" in question and '"required": ["diagnosis", "rules"' in question
    call = world.rows("FROM calls WHERE role = 'writer'")[0]
    assert call["estimated"] and call["input_tokens"] > call["output_tokens"] > 0


def test_a_chat_goes_as_one_text_with_its_roles():
    echoed = model("cat").chat([{"role": "system", "content": "Be brief."}, *HELLO], max_tokens=9).text
    assert echoed.startswith("<system>\nBe brief.\n</system>\n\n<user>\nHello\n</user>")


def test_colours_and_reasoning_are_no_part_of_the_answer():
    script = r"""printf '<think>hm</think>\033[1m{"answer": "a"}\033[0m\n'"""
    assert model(script).chat(HELLO, max_tokens=9, schema={"enum": ["a"]}).text == '"a"'


@pytest.mark.parametrize(
    ("script", "kind", "message"),
    [
        (
            "echo not logged in as $MY_TOKEN >&2; exit 2",
            OutageError,
            r"status 2: not logged in as \[hidden\]",
        ),
        ("sleep 60", OutageError, "no answer in 1 s"),
        ("head -c 11000000 /dev/zero", OutageError, "more than 10 MB"),
        ("echo", NoAnswer, "wrote no answer"),
    ],
)
def test_a_failure_is_explained(monkeypatch, script, kind, message):
    monkeypatch.setenv("MY_TOKEN", "plum-tiger")
    with pytest.raises(kind, match=message):
        model(script, timeout=1 if script == "sleep 60" else 60).chat(HELLO, max_tokens=9)


def test_a_program_that_is_not_there_is_refused():
    with pytest.raises(InputError, match=r"Cannot run 'no-such-writer'.*under \[model\]"):
        model("", command="no-such-writer --fast").chat(HELLO, max_tokens=9)


@pytest.mark.parametrize("keys", [{"command": []}, {"command": "a 'b"}, {"command": "a", "host": "b"}])
def test_a_command_is_whole_and_stands_alone(keys):
    with pytest.raises(InputError, match="`model"):
        parse(Settings, {"model": keys}, "apexflow.toml")


def test_a_name_beside_a_command_is_a_model_on_ollama():
    writer = Settings(model={"command": "llm -m x"}).model
    assert (writer.name, writer.or_else("small").command, writer.or_else(None)) == ("llm -m x", None, writer)
