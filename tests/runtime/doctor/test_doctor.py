import json
import re
import threading

import pytest
import yaml

from apexflow import SelfImproveConfig, self_improve
from apexflow.core.model import DEFAULT_MODEL
from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules
from tests.world import World, offering

WRITTEN = rules("Always be brief.") | {"principles": ["Always read the whole question first."]}


@pytest.fixture
def ollama():
    with FakeOllama(lambda request: json.dumps(WRITTEN)) as server:
        yield server


@pytest.fixture
def world(tmp_path, ollama):
    return World(tmp_path, effects={"GOOD": 0.25}, model={"host": ollama.host, "name": "writer"})


def failures(ran):
    assert ran.status == 1
    return {check["name"]: check["detail"] for check in json.loads(ran.out)["checks"] if not check["ok"]}


def test_a_sound_workspace_passes_on_a_few_training_runs_and_stays_as_it_was(world, ollama, apexflow):
    found = apexflow(world.folder, "doctor", "--json").json
    assert found["ok"]
    assert (set(map(world.split, world.requests)), len(ollama.requests)) == ({"train"}, 2)
    assert len(world.requests) in (3, 6, 9)
    assert not world.store.folder.exists()
    assert found["outlook"]["exam_tasks"] == len(world.in_split("exam"))
    assert found["outlook"]["detectable_points"] == pytest.approx(14, abs=1)


@pytest.mark.parametrize("slots", [["examples"], ["rules"]])
def test_an_embedder_is_suggested_where_examples_are_tried_and_answers_repeat(world, apexflow, slots):
    world.set(loop={"slots": slots})
    assert ("setting `embedder`" in apexflow(world.folder, "doctor").out) == (slots == ["examples"])


def test_the_likely_calls_are_within_a_factor_of_two_of_a_ticks(world, apexflow):
    world.set(loop={"slots": ["rules", "examples"]})
    likely = apexflow(world.folder, "doctor", "--json").json["outlook"]["tick_calls"]
    report = self_improve(world.store, propose=offering("Always be GOOD."))
    assert 0.5 < likely / report.cost < 2


def test_every_problem_that_can_be_seen_is_listed_at_once(world, apexflow):
    world.set(model={"name": "absent"}, agent={"prompt": "absent.md"}, main={"tasks": "absent.csv"})
    assert list(failures(apexflow(world.folder, "doctor", "--json"))) == ["prompt", "tasks of main", "writer"]
    assert "3 checks failed" in apexflow(world.folder, "doctor").out


def test_trial_runs_that_all_score_0_are_not_ok_and_are_shown_beside_what_was_expected(world, apexflow):
    world.answer = lambda request: {"output": {"label": "right"}}
    ran = apexflow(world.folder, "doctor")
    (line,) = (line for line in ran.out.splitlines() if "scorer of main" in line)
    assert line.startswith("WARN") and """answered '{"label": "right"}', where 'right' was expected""" in line
    found = apexflow(world.folder, "doctor", "--json").json
    assert not found["ok"] and found["outlook"]


@pytest.mark.parametrize("uses_model", [True, False])
def test_an_agent_that_ignores_the_model_of_its_request_is_warned_of(world, apexflow, uses_model):
    replies = {"large": "right", "small": "right"}
    world.answer = lambda request: {"output": replies[request["model"] if uses_model else "large"]}
    world.set(agent={"models": list(replies)})
    found = apexflow(world.folder, "doctor", "--json").json
    warned = [check["name"] for check in found["checks"] if check.get("warning")]
    assert found["outlook"] and warned == ([] if uses_model else ["models"])


def test_a_hung_agent_is_waited_for_once(world, apexflow):
    never = threading.Event()
    world.answer = lambda request: never.wait()
    world.set(agent={"timeout": 2})
    found = failures(apexflow(world.folder, "doctor", "--json"))
    never.set()
    assert "no answer in 2 s" in found["agent on main"]
    assert len(world.requests) == 1


@pytest.mark.parametrize(
    ("sections", "check", "message"),
    [
        ({"loop": {"budgit": 1}}, "settings", "unknown key"),
        ({"loop": {"budget": 10}}, "loop", "too small"),
        ({"main": {"scorer": "score"}}, "scorer of main", "return a `score`"),
        ({"main": {"audit": "score"}}, "scorer of main", "return a `score`"),
        ({"main": {"scorer": "judge", "rubric": "prompt.md"}}, "judge of main", "is not measured"),
    ],
)
def test_a_failed_check_says_what_to_do(world, ollama, apexflow, sections, check, message):
    ollama.reply = lambda request: json.dumps(WRITTEN | {"reason": "", "meets_rubric": True})
    world.set(**sections)
    found = failures(apexflow(world.folder, "doctor", "--json"))
    assert list(found) == [check]
    assert message in found[check]


def test_a_writer_that_ignores_its_schema_fails_unless_no_slot_needs_it(world, ollama, apexflow):
    ollama.reply = lambda request: "Sure!"
    assert "JSON schema" in failures(apexflow(world.folder, "doctor", "--json"))["writer"]
    world.set(loop={"slots": ["examples"]})
    assert apexflow(world.folder, "doctor").status == 0


def test_the_writer_is_asked_for_each_slot_as_a_tick_asks_it(world, ollama, apexflow):
    world.set(loop={"slots": ["rules", "principles"]})
    ollama.reply = lambda request: json.dumps(WRITTEN | {"principles": "none"})
    assert "JSON schema" in failures(apexflow(world.folder, "doctor", "--json"))["writer"]
    asked = len(ollama.requests)
    self_improve(world.store)

    def shapes(requests):
        forms = [each for each in requests if each.get("format")]
        return {(*each["format"]["properties"], each["options"]["temperature"]) for each in forms}

    assert shapes(ollama.requests[:asked]) == shapes(ollama.requests[asked:]) != set()


def test_the_workspace_that_init_writes_passes_and_reaches_a_release(tmp_path, monkeypatch, apexflow):
    def reply(request):
        if len(request["messages"]) == 1:
            return json.dumps(WRITTEN)
        a, b = re.findall(r"\d+", request["messages"][-1]["content"])
        return f"{'' if len(request['messages']) > 2 else 'It is '}{int(a) + int(b)}"

    assert apexflow(tmp_path, "init", "new").status == 0
    folder = tmp_path / "new"
    assert "*" in (folder / "data/.gitignore").read_text().splitlines()
    deployment, *_ = yaml.safe_load((folder / "prefect.yaml").read_text())["deployments"]
    assert deployment["parameters"] == {"workspace": str(folder)}
    with FakeOllama(reply, models=[DEFAULT_MODEL]) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.host)
        ran = apexflow(folder, "doctor")
        assert (ran.status, "a tick takes about" in ran.out, "four times in five" in ran.out) == (
            0,
            True,
            True,
        )
        assert self_improve(folder, SelfImproveConfig(ticks=1, slots=["examples"])).live == 1


def test_an_exam_of_a_dozen_tasks_is_called_too_small(tmp_path, apexflow):
    world = World(tmp_path, tasks=26, loop={"slots": ["examples"]})
    assert 10 <= len(world.in_split("exam")) <= 16
    assert "the exam is too small" in apexflow(tmp_path, "doctor").out
