import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import ask
from apexflow.core.settings import Settings, parse
from apexflow.models.models import Models
from apexflow.models.programs import free_port
from apexflow.models.server import Ollama
from tests.fake_ollama import CutOff, Failure, FakeOllama, Hang, Thought


class Rule(BaseModel):
    text: str


def writer(server, context=4096, timeout=5):
    return Ollama(server.host, print).model("writer", context=context, timeout=timeout)


def user(text="hello"):
    return [{"role": "user", "content": text}]


def test_a_request_sets_the_context_and_schema_and_forbids_cutting_and_thinking():
    with FakeOllama(lambda _: '"a"') as server:
        reply = writer(server).chat(user(), max_tokens=9, schema={"enum": ["a"]}, temperature=0.5, seed=7)
    [request] = server.requests
    assert (reply.text, reply.complete) == ('"a"', True)
    assert request["options"] == {"num_ctx": 4096, "num_predict": 9, "temperature": 0.5, "seed": 7}
    assert request["format"] == {"enum": ["a"]}
    assert (request["truncate"], request["shift"], request["think"]) == (False, False, False)


def test_extra_gives_ollama_its_options_but_not_those_that_a_request_sets():
    with FakeOllama() as server:
        plain = {"host": server.host, "name": "writer"}
        with Models(Settings(model=plain | {"extra": {"num_thread": 1}})) as models:
            models.writer().chat(user(), max_tokens=9)
            assert models.writer().digest != Models(Settings(model=plain)).writer().digest
    assert server.requests[0]["options"]["num_thread"] == 1
    with pytest.raises(InputError, match="sets Ollama's seed"):
        parse(Settings, {"model": {"extra": {"seed": 1}}}, "apexflow.toml")


@pytest.mark.parametrize(
    ("sent", "text", "complete"),
    [
        (CutOff("Never say"), "Never say", False),
        ("<think>Let me see", "", False),
        ("<think>Let me see</think>\n", "", False),
        (Thought("Let me see"), "", False),
        ("\n<think>Let me see</think>\n\nyes", "yes", True),
        ("Let me see\n</think>\n\nyes", "yes", True),
        (Thought("Let me see", "yes"), "yes", True),
        ("Never print <think> or </think>.", "Never print <think> or </think>.", True),
        ("", "", True),
    ],
)
def test_reasoning_and_cut_off_text_are_never_a_complete_reply(sent, text, complete):
    with FakeOllama(lambda _: sent) as server:
        reply = writer(server).chat(user(), max_tokens=9)
    assert (reply.text, reply.complete) == (text, complete)


@pytest.mark.parametrize(
    ("sent", "answer"),
    [('{"text": "a"}', Rule(text="a")), (CutOff('{"text": "a"}'), None), ("Sure!", None), ("{}", None)],
)
def test_only_a_whole_reply_that_fits_the_schema_is_an_answer(sent, answer):
    with FakeOllama(lambda _: sent) as server:
        assert ask(writer(server), user(), Rule, max_tokens=9) == answer


def test_a_passing_fault_is_retried():
    replies = iter([Failure(500), Failure(503), "yes"])
    with FakeOllama(lambda _: next(replies)) as server:
        assert writer(server).chat(user(), max_tokens=9).text == "yes"


@pytest.mark.parametrize(
    ("sent", "cause", "attempts"),
    [(Failure(500, "out of memory"), "out of memory", 4), (Failure(404, "gone"), "gone", 1)],
)
def test_a_lasting_fault_is_an_outage_that_names_host_and_cause(sent, cause, attempts):
    with FakeOllama(lambda _: sent) as server, pytest.raises(OutageError, match=f"{server.host}.*{cause}"):
        writer(server).chat(user(), max_tokens=9)
    assert len(server.requests) == attempts


def test_a_server_that_hangs_times_out():
    with FakeOllama(lambda _: Hang()) as server, pytest.raises(OutageError, match=r"within 0\.05 s"):
        writer(server, timeout=0.05).chat(user(), max_tokens=9)


def test_a_server_that_goes_down_is_an_outage():
    with FakeOllama() as server:
        model = writer(server)
    with pytest.raises(OutageError, match="nothing accepts connections"):
        model.chat(user(), max_tokens=9)


def test_the_server_has_the_last_word_on_what_fits():
    replies = iter(["yes", Failure(400, "the input length exceeds the context length")])
    with FakeOllama(lambda _: next(replies)) as server:
        model = writer(server, context=100)
        assert model.chat(user("word " * 70), max_tokens=9).text == "yes"
        with pytest.raises(InputError, match="does not fit the 100-token context"):
            model.chat(user("word " * 200), max_tokens=9)


@pytest.mark.parametrize("version", ["0.9.6", None])
def test_a_server_that_would_cut_a_long_prompt_is_never_sent_one(version):
    with FakeOllama() as server, pytest.raises(InputError, match="does not fit"):
        server.version = version
        writer(server, context=100).chat(user("word " * 70), max_tokens=9)
    assert server.requests == []


def test_a_pickled_model_serves_many_threads():
    texts = [str(number) for number in range(20)]
    with (
        FakeOllama(lambda request: request["messages"][0]["content"]) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        model = pickle.loads(pickle.dumps(writer(server)))
        assert list(pool.map(lambda text: model.chat(user(text), max_tokens=9).text, texts)) == texts


def test_prompts_for_this_machine_skip_the_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with FakeOllama() as server:
        assert writer(server).chat(user(), max_tokens=9).text == "ok"
