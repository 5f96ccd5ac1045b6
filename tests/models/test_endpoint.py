import json
import pickle

import pytest

from apexflow.errors import InputError, OutageError
from apexflow.models import endpoint
from apexflow.models.model import Reply
from apexflow.models.shelf import Shelf
from apexflow.settings import Settings
from tests.fake_ollama import FakeOllama
from tests.fake_service import FakeService, Response, completion, in_turn

HELLO = [{"role": "user", "content": "Hello"}]


def model_at(service, **keys):
    with Shelf(Settings(model={"url": service.url, "name": "big", **keys})) as shelf:
        return shelf.writer()


def test_a_request_carries_the_limits_the_schema_and_the_owners_extras():
    schema = {"type": "object", "properties": {}}
    with FakeService(in_turn(completion("{}"))) as service:
        model = model_at(service, extra={"reasoning_effort": "none"})
        assert model.chat(HELLO, max_tokens=9, schema=schema, seed=4) == Reply(text="{}")
    assert service.requests == [
        {
            **{"model": "big", "messages": HELLO, "max_tokens": 9, "temperature": 0, "seed": 4},
            "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
            "reasoning_effort": "none",
        }
    ]


def test_a_choice_is_asked_for_inside_an_object():
    with FakeService(in_turn(completion('{"answer": "a"}'))) as service:
        reply = model_at(service).chat(HELLO, max_tokens=9, schema={"type": "string", "enum": ["a"]})
    assert service.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["answer"]
    assert json.loads(reply.text) == "a"


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (completion("half", "length"), Reply(text="half", complete=False)),
        (completion(None, "content_filter"), Reply(text="", complete=False)),
        (completion("<think>hm</think>\nyes"), Reply(text="yes")),
    ],
)
def test_only_a_finished_answer_is_complete(answer, reply):
    with FakeService(in_turn(answer)) as service:
        assert model_at(service).chat(HELLO, max_tokens=9) == reply


def test_a_429_is_tried_again():
    with FakeService(in_turn(Response(429, headers={"Retry-After": "0.01"}), completion("hi"))) as service:
        assert model_at(service).chat(HELLO, max_tokens=9).text == "hi"


def test_only_the_key_that_is_named_is_sent_and_it_is_kept_nowhere(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-another")
    monkeypatch.setenv("MINE", "plum-tiger")
    with FakeService(in_turn(completion("hi"), Response(401, '{"error": "plum-tiger?"}'))) as service:
        model_at(service).chat(HELLO, max_tokens=9)
        keyed = model_at(service, api_key="${MINE}")
        with pytest.raises(OutageError, match=r"HTTP 401: \[hidden\]"):
            keyed.chat(HELLO, max_tokens=9)
        with pytest.raises(InputError, match="NOT_MINE, which is not set"):
            model_at(service, api_key="${NOT_MINE}")
    assert "for-another" not in str(service.headers[0])
    assert service.headers[1]["Authorization"] == "Bearer plum-tiger"
    assert b"plum" not in pickle.dumps(keyed)


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (Response(400, "too long"), InputError, "HTTP 400: too long"),
        (Response(404), OutageError, "end in /v1"),
        (Response(500), OutageError, "HTTP 500"),
        (Response(200, "<html>", {"Content-Type": "text/html"}), OutageError, "OpenAI's format"),
        ({"choices": []}, OutageError, "OpenAI's format"),
    ],
)
def test_a_failure_is_explained(monkeypatch, answer, kind, message):
    monkeypatch.setattr(endpoint, "RETRIES", 0)
    with FakeService(in_turn(answer)) as service, pytest.raises(kind, match=message):
        model_at(service).chat(HELLO, max_tokens=9)


def test_a_prompt_that_cannot_fit_is_not_sent():
    with FakeService(in_turn(completion("hi"))) as service, pytest.raises(InputError, match="does not fit"):
        model_at(service, context=1024).chat(HELLO, max_tokens=1024)
    assert service.requests == []


def test_the_writer_and_the_agents_model_can_have_a_server_each():
    with FakeService(in_turn(completion("hosted"))) as service, FakeOllama(lambda request: "local") as local:
        own = {"model": {"host": local.host, "name": "agent"}}
        with Shelf(Settings(model={"url": service.url, "name": "big"}, agent=own)) as shelf:
            replies = [model.chat(HELLO, max_tokens=9).text for model in (shelf.writer(), shelf.agent())]
    assert replies == ["hosted", "local"]
