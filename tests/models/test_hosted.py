"""From `url`, `name` and `api_key` alone, against a stand-in for each hosted service."""

import json
import shutil

import pytest

from apexflow import self_improve
from apexflow.core.errors import OutageError
from apexflow.core.evidence import Method
from apexflow.core.model import NoAnswer
from apexflow.core.settings import read_settings
from apexflow.evaluation.meter import Meter, MeteredModel
from apexflow.loop import cycle
from apexflow.loop.steps import Steps
from apexflow.models import endpoint, reasoning
from apexflow.models.dialect import Dialect
from apexflow.models.models import Models
from apexflow.report.views import query_rows
from apexflow.runtime.doctor.checks import diagnose
from tests.fake_service import FakeService, in_turn
from tests.hosted import REASONING, SERVICES, Instead, OpenAI, held, strict_flaw
from tests.slots.scripted import rules, trace
from tests.world import World

RULE, PRINCIPLE = "Always be GOOD.", "Always read the whole question before you answer it."
HELLO = [{"role": "user", "content": "Hello"}]
each_service = pytest.mark.parametrize("kind", SERVICES)


@pytest.fixture(autouse=True)
def _nothing_learned_and_no_waits(monkeypatch):
    monkeypatch.setenv("HOSTED_KEY", "plum-tiger")
    monkeypatch.setattr(endpoint, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(endpoint, "_dialects", {})
    monkeypatch.setattr(reasoning, "_reasoners", set())


@pytest.fixture
def as_if_https(monkeypatch):
    """The stand-ins speak plain HTTP, and the services do not."""
    first = Dialect.first
    monkeypatch.setattr(Dialect, "first", lambda url, extra: first("https:", extra))


def play(request):
    """The writer, the judge, or an agent that is right once it has the rule."""
    first, last = request["messages"][0]["content"], request["messages"][-1]["content"]
    if '"rules"' in first:
        return json.dumps(rules(RULE))
    if '"principles"' in first:
        return json.dumps({"principles": [PRINCIPLE]})
    if "rubric" in first:
        return json.dumps({"reason": "So it is.", "meets_rubric": json.loads(last)["answer"] == "right"})
    return "right" if "GOOD" in first else "wrong"


def world_at(service, folder):
    model = {"url": service.url, "name": "big", "api_key": "${HOSTED_KEY}"}
    return World(folder, effects={"GOOD": 1}, base=0, tasks=80, model=model)


def metered(world):
    with Models(read_settings(world.folder)) as models:
        return MeteredModel(models.writer(), Meter(world.store.cache, "test", 100))


def run_cycle(world):
    world.store.traces.add([trace(n, output=f"reply {n}", outcome=n % 2) for n in range(8)])
    with cycle.prepare_cycle(world.store, Method.DEFAULT) as opened:
        return cycle.run_cycle(opened, Steps())


@each_service
def test_doctor_improve_and_cycle_work_with_one_model_in_every_role(kind, tmp_path, as_if_https):
    with FakeService(kind(play)) as service:
        world = world_at(service, tmp_path)
        (tmp_path / "rubric.md").write_text("The answer is right.")
        world.settings["agent"] = {}
        world.set(main={"scorer": "judge", "rubric": "rubric.md", "trust_judge": True})
        assert [check for check in diagnose(world.store).checks if check.failed] == []
        assert self_improve(world.store).live == 1
        assert world.live_rules == [RULE]
        assert [entry.text for entry in run_cycle(world).principles] == [PRINCIPLE]
    assert {headers["Authorization"] for headers in service.headers} == {"Bearer plum-tiger"}
    schemas = [held(request)["schema"] for request in service.requests if held(request)]
    assert {strict_flaw(schema, each.banned) for schema in schemas for each in SERVICES} == {None}
    # What the service refuses is learned once, and not at each call.
    assert len(service.requests) - len(service.answer.answered) <= 3
    calls = world.store.sql("FROM calls")
    assert set(calls["role"]) == {"writer", "agent", "judge"}
    assert set(calls["output_tokens"]) == {REASONING + 10}
    assert calls["reasoning_tokens"].between(0.95 * REASONING, REASONING + 10).all()


@each_service
def test_a_writer_that_reasons_leads_to_a_release_through_a_plain_http_proxy_too(kind, tmp_path):
    with FakeService(kind(play)) as service:
        world = world_at(service, tmp_path)
        assert self_improve(world.store).live == 1
    assert world.live_rules == [RULE]


@each_service
@pytest.mark.parametrize(
    ("instead", "raised", "ending"),
    [
        (Instead.ERROR, OutageError, "failed"),
        (Instead.REFUSAL, NoAnswer, "no answer"),
        (Instead.EMPTY, NoAnswer, "no answer"),
    ],
)
def test_what_is_no_answer_is_recorded_and_never_cached(kind, instead, raised, ending, tmp_path):
    with FakeService(kind(lambda request: instead)) as service:
        model = metered(world := world_at(service, tmp_path))
        with pytest.raises(raised):
            model.chat(HELLO, max_tokens=9)
        service.answer.write = lambda request: "hi"
        assert [model.chat(HELLO, max_tokens=9).text for _ in range(2)] == ["hi", "hi"]
    failed, answered = world.rows("FROM calls ORDER BY time")
    assert (failed["ending"], answered["ending"]) == (ending, "answered")
    assert failed["output_tokens"] >= (3 * REASONING if instead is Instead.EMPTY else 9)


@each_service
def test_a_passing_error_and_an_empty_reply_are_tried_again(kind, tmp_path):
    with FakeService(kind(in_turn(Instead.ERROR, Instead.EMPTY, "hi"))) as service:
        assert metered(world_at(service, tmp_path)).chat(HELLO, max_tokens=9).text == "hi"


def test_a_writer_that_declines_fails_the_doctor_and_does_not_stop_a_tick(tmp_path):
    with FakeService(OpenAI(lambda request: Instead.REFUSAL)) as service:
        world = world_at(service, tmp_path)
        (failed,) = [check for check in diagnose(world.store).checks if check.failed]
        assert (failed.name, "I cannot help with that" in failed.detail) == ("writer", True)
        assert self_improve(world.store).live == 0


def test_reasoning_stays_within_the_context_and_the_doctor_says_when_that_is_too_small(tmp_path):
    with FakeService(OpenAI(play)) as service:
        world = world_at(service, tmp_path)
        world.set(model={"context": 2048})
        (failed,) = [check for check in diagnose(world.store).checks if check.failed]
    assert "Raise `context`" in failed.detail
    assert 1000 < service.requests[-1]["max_completion_tokens"] < 2048


def test_the_record_of_calls_outlives_the_cache_and_a_line_that_was_cut_short(tmp_path):
    with FakeService(OpenAI(play)) as service:
        model = metered(world := world_at(service, tmp_path))
        assert world.rows("SELECT count(seconds) AS n FROM calls") == [{"n": 0}]
        model.chat(HELLO, max_tokens=9)
        shutil.rmtree(world.store.cache.folder)
        (path,) = world.store.calls.files()
        path.write_text(path.read_text() + '\n{"time": "20')
        model.chat(HELLO, max_tokens=9)
    first, second = query_rows(world.store, "FROM calls ORDER BY time").to_pylist()
    assert first["seconds"] > 0 and first["estimated"]
    assert second | {"time": None, "seconds": None} == {
        **{"time": None, "stage": "test", "role": "writer", "model": "big", "ending": "answered"},
        **{"input_tokens": 100, "output_tokens": 2010, "reasoning_tokens": 2000},
        **{"seconds": None, "estimated": False},
        **dict.fromkeys(("money", "tick", "attempt", "profile")),
    }


def test_a_blank_reply_that_an_earlier_version_cached_is_asked_for_again(tmp_path):
    with FakeService(OpenAI(in_turn("first", "second"))) as service:
        model = metered(world := world_at(service, tmp_path))
        model.chat(HELLO, max_tokens=9)
        (entry,) = world.store.cache.folder.rglob("*.json")
        for old, text in [
            ({"text": "kept", "complete": True}, "kept"),
            ({"text": "", "complete": False}, "second"),
        ]:
            entry.write_text(json.dumps({"payer": "then", "value": old}))
            assert model.chat(HELLO, max_tokens=9).text == text
