import json
import pickle
import time

import pytest

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import NoAnswer
from apexflow.core.settings import Settings
from apexflow.core.values import digest
from apexflow.models import connection, endpoint, reasoning
from apexflow.models.models import Models
from tests.fake_ollama import FakeOllama
from tests.fake_service import FakeService, Response, completion, in_turn

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def _nothing_learned(monkeypatch):
    """A later test may be given the same port."""
    monkeypatch.setattr(endpoint, "_dialects", {})
    monkeypatch.setattr(reasoning, "_reasoners", set())


def model_at(service, **keys):
    with Models(Settings(model={"url": service.url, "name": "big", **keys})) as models:
        return models.writer()


def test_a_label_is_not_cut_off_by_the_object_that_it_is_wrapped_in():
    def fenced(request):
        """As llama.cpp lets a model write it. A character stands for a token."""
        whole = '```json\n{\n  "answer": "billing"\n}\n```'
        return completion(whole[: request["max_tokens"]])

    with FakeService(fenced) as service:
        reply = model_at(service).chat(HELLO, max_tokens=9, schema={"type": "string", "enum": ["billing"]})
    assert reply.text == '"billing"'


def test_examples_are_shown_in_the_object_that_a_label_is_held_to():
    chat = [*HELLO, {"role": "assistant", "content": '"a"'}, *HELLO, {"role": "assistant", "content": "Hi!"}]
    with FakeService(in_turn(completion('{"answer": "a"}'))) as service:
        model_at(service).chat([*chat, *HELLO], max_tokens=9, schema={"type": "string", "enum": ["a"]})
    said = [turn["content"] for turn in service.requests[0]["messages"] if turn["role"] == "assistant"]
    assert said == ['{"answer": "a"}', "Hi!"]


def test_one_reply_that_breaks_its_schema_does_not_stop_the_schema_being_sent():
    replies = ("?", '{"answer": "a"}', '{"answer": "a"}')
    with FakeService(in_turn(*map(completion, replies))) as service:
        for _ in range(2):
            assert model_at(service).chat(HELLO, max_tokens=9, schema={"enum": ["a"]}).text == '"a"'
    assert ["response_format" in request for request in service.requests] == [True] * 3


def test_a_request_carries_the_limits_the_schema_and_the_owners_extras():
    schema = {"type": "object", "properties": {}}
    with FakeService(in_turn(completion("{}"))) as service:
        model = model_at(service, extra={"reasoning_effort": "none"})
        assert model.chat(HELLO, max_tokens=9, schema=schema, temperature=0.5, seed=4).text == "{}"
    assert service.requests == [
        {
            **{"model": "big", "messages": HELLO, "max_tokens": 9, "temperature": 0.5, "seed": 4},
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": schema},
            },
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
        (completion("half", "length"), ("half", False)),
        (completion("<think>hm</think>\nyes"), ("yes", True)),
    ],
)
def test_only_a_finished_answer_is_complete(answer, reply):
    with FakeService(in_turn(answer)) as service:
        got = model_at(service).chat(HELLO, max_tokens=9)
    assert (got.text, got.complete, len(service.requests)) == (*reply, 1)


def test_at_temperature_0_the_temperature_is_sent_and_the_seed_is_not():
    with FakeService(in_turn(completion("hi"))) as service:
        model_at(service).chat(HELLO, max_tokens=9, seed=4)
    assert service.requests == [{"model": "big", "messages": HELLO, "max_tokens": 9, "temperature": 0}]


def test_false_in_extra_removes_a_field_of_ours_and_is_sent_for_any_other():
    extra = dict.fromkeys(("temperature", "seed", "max_tokens", "response_format", "store"), False)
    with FakeService(in_turn(completion('```\n{"answer": "a"}\n```'))) as service:
        reply = model_at(service, extra=extra).chat(
            HELLO, max_tokens=9, schema={"enum": ["a"]}, temperature=1
        )
    (request,) = service.requests
    assert (set(request), request["store"], reply.text) == ({"model", "messages", "store"}, False, '"a"')
    assert '{"enum": ["a"]}' in request["messages"][0]["content"]


def test_a_field_that_the_owner_set_is_never_dropped():
    with FakeService(in_turn(Response(400, "no temperature"))) as service, pytest.raises(InputError):
        model_at(service, extra={"temperature": 0.2}).chat(HELLO, max_tokens=9)
    assert len(service.requests) == 1


def test_nothing_is_learned_from_an_error_that_only_quotes_the_request():
    with FakeService(lambda request: Response(400, f"too long: {request}")) as service:
        with pytest.raises(InputError, match="too long"):
            model_at(service).chat(HELLO, max_tokens=9)
        service.answer = in_turn(completion("hi"))
        model_at(service).chat(HELLO, max_tokens=9)
    assert service.requests[-1]["temperature"] == 0


def test_the_query_of_an_address_is_kept():
    with FakeService(in_turn(completion("hi"))) as service:
        model_at(service, url=f"{service.url}?api-version=preview").chat(HELLO, max_tokens=9)
    assert service.paths == ["/v1/chat/completions?api-version=preview"]


def test_a_429_is_tried_again():
    with FakeService(in_turn(Response(429, headers={"Retry-After": "0.01"}), completion("hi"))) as service:
        assert model_at(service).chat(HELLO, max_tokens=9).text == "hi"


def refusing(status, words):
    return Response(status, json.dumps({"error": {"message": words}}), {"Retry-After": "0.001"})


def test_a_wait_that_is_named_in_the_error_is_kept(monkeypatch):
    waits, limited = [], refusing(429, "You exceeded your current quota. Please retry in 41.5s.")
    monkeypatch.setattr(time, "sleep", waits.append)
    with FakeService(in_turn(*[limited] * (connection.RETRIES + 1), completion("hi"))) as service:
        assert model_at(service).chat(HELLO, max_tokens=9).text == "hi"
    assert max(waits) == 42.5


@pytest.mark.parametrize(
    ("status", "words", "kind", "advice"),
    [
        (400, "invalid_prompt: your prompt was flagged", NoAnswer, "content filter"),
        (400, "Your credit balance is too low", OutageError, "billing"),
        (429, "Request too large for big: Limit 30000", InputError, "`context` under .model. below"),
    ],
)
def test_a_refusal_gets_advice_that_can_work(status, words, kind, advice):
    with FakeService(in_turn(refusing(status, words))) as service, pytest.raises(kind, match=advice):
        model_at(service).chat(HELLO, max_tokens=9)


def test_a_logged_call_is_signed_for_a_service_that_asks():
    call = {"id": "1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    chat = [
        *HELLO,
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "?"},
    ]
    unsigned = refusing(400, "Function call is missing a thought_signature")
    with FakeService(lambda sent: completion("hi") if "google" in str(sent) else unsigned) as service:
        assert model_at(service).chat(chat, max_tokens=9).text == "hi"
    assert [len(sent["messages"][1]["tool_calls"][0]) for sent in service.requests] == [3, 4]


@pytest.mark.parametrize(("details", "money"), [({"upstream_inference_cost": 0.5}, 0.75), (None, None)])
def test_a_routers_fee_is_not_taken_for_the_cost_of_a_call_on_the_owners_key(details, money):
    usage = {
        "prompt_tokens": 5,
        "completion_tokens": 1,
        "cost": 0.25,
        "is_byok": True,
        "cost_details": details,
    }
    with FakeService(in_turn(completion("hi") | {"usage": usage})) as service:
        assert model_at(service).chat(HELLO, max_tokens=9).usage.money == money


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
    monkeypatch.setattr(connection, "RETRIES", 0)
    with FakeService(in_turn(answer)) as service, pytest.raises(kind, match=message):
        model_at(service).chat(HELLO, max_tokens=9)


def test_a_prompt_that_cannot_fit_is_not_sent():
    with FakeService(in_turn(completion("hi"))) as service, pytest.raises(InputError, match="does not fit"):
        model_at(service, context=1024).chat(HELLO, max_tokens=1024)
    assert service.requests == []


@pytest.mark.parametrize(
    ("listed", "keys", "context"),
    [
        (
            {"data": [{"id": "small", "max_model_len": 2048}, {"id": "big", "max_model_len": 40960}]},
            {},
            40960,
        ),
        ({"data": [{"id": "big", "context_length": 400_000}]}, {"api_key": "${MINE}"}, 400_000),
        ({"data": [{"id": "big", "context_length": 400_000}]}, {"context": 4096}, 4096),
        ({"data": [{"id": "big", "context_length": None}]}, {"api_key": "${MINE}"}, 128_000),
        ({"data": ["big"]}, {"api_key": "${MINE}"}, 128_000),
        (Response(200, "<html>"), {}, 8192),
        (Response(503), {}, 8192),
    ],
)
def test_the_context_is_the_owners_or_else_the_servers_or_else_the_usual(monkeypatch, listed, keys, context):
    monkeypatch.setenv("MINE", "plum-tiger")
    with FakeService(None, listed) as service:
        model = model_at(service, **keys)
    assert model.context == context
    assert model.digest == digest(service.url, "big", {}, keys.get("context", 8192))


@pytest.mark.parametrize("most", [128_000, 16_384])
def test_a_hosted_model_may_reason_at_length_up_to_what_it_can_write(monkeypatch, most):
    def answer(request):
        if request["max_tokens"] > most:
            return Response(400, f"max_tokens is too large. This model supports at most {most}.")
        counts = {"prompt_tokens": 5, "completion_tokens": 12_000}
        return (
            completion("hi") | {"usage": counts}
            if request["max_tokens"] > 12_000
            else completion("", "length")
        )

    monkeypatch.setenv("MINE", "plum-tiger")
    with FakeService(answer) as service:
        model = model_at(service, api_key="${MINE}")
        assert model.chat(HELLO, max_tokens=9).text == "hi"
        asked = len(service.requests)
        assert model.chat(HELLO, max_tokens=9).text == "hi"
    assert len(service.requests) == asked + 1


def test_the_writer_and_the_agents_model_can_have_a_server_each():
    with FakeService(in_turn(completion("hosted"))) as service, FakeOllama(lambda request: "local") as local:
        own = {"model": {"host": local.host, "name": "agent"}}
        with Models(Settings(model={"url": service.url, "name": "big"}, agent=own)) as models:
            replies = [model.chat(HELLO, max_tokens=9).text for model in (models.writer(), models.agent())]
    assert replies == ["hosted", "local"]


def test_a_request_that_timed_out_counts_as_if_it_had_used_its_limit():
    def slow_at_first(request):
        if len(service.requests) == 1:
            service.closing.wait()
        return completion("Hi") | {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}

    with FakeService(slow_at_first) as service:
        usage = model_at(service, timeout=1).chat(HELLO, max_tokens=9).usage
    assert usage.output_tokens == 9 * (len(service.requests) - 1) + 1 > 1
    assert usage.estimated


@pytest.mark.parametrize(
    ("content", "reason", "text", "complete"),
    [
        ([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hi"}], "stop", "Hi", True),
        ("Hi", "model_context_window_exceeded", "Hi", False),
        (None, "function_call_filter: MALFORMED_FUNCTION_CALL", "[malformed_function_call]", True),
    ],
)
def test_the_rarer_forms_of_a_reply_are_read(content, reason, text, complete):
    with FakeService(in_turn(completion(content, reason))) as service:
        reply = model_at(service).chat(HELLO, max_tokens=9)
    assert (reply.text, reply.complete) == (text, complete)


@pytest.mark.parametrize(
    "answer",
    [completion("Hi", "SAFETY"), Response(400, '{"error": "Output blocked by content filtering policy"}')],
)
def test_a_filtered_reply_fails_only_its_own_question(answer):
    with FakeService(in_turn(answer)) as service, pytest.raises(NoAnswer):
        model_at(service).chat(HELLO, max_tokens=9)
