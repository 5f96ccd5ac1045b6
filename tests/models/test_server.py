import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from apexflow.core.errors import InputError, OutageError
from apexflow.models.programs import free_port
from apexflow.models.server import Ollama, answers, open_ollama
from tests.fake_ollama import FakeOllama

ROOT = Path(__file__).parents[2]
SERVE = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.fake_ollama import FakeOllama, Handler, ThreadingHTTPServer
server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["OLLAMA_HOST"].rpartition(":")[2])), Handler)
server.fake = FakeOllama(lambda _: "no cloud: " + os.environ["OLLAMA_NO_CLOUD"])
server.serve_forever()
"""
OWNER = """
import signal, time
from apexflow.models.server import open_ollama
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
with open_ollama(None, lambda _: None) as ollama:
    print(ollama.host, flush=True)
    time.sleep(60)
"""


@pytest.fixture
def program(tmp_path, monkeypatch, cache):
    path = tmp_path / "ollama"
    path.write_text(f"#!{sys.executable}{SERVE}")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return path


def model(server, name="writer", context=4096):
    return Ollama(server.host, print).model(name, context=context, timeout=5)


def test_a_configured_host_that_is_down_is_not_replaced_and_its_password_is_not_shown(monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    with FakeOllama() as running, pytest.raises(OutageError, match=f"http://{address}.*ollama serve"):
        monkeypatch.setenv("OLLAMA_HOST", running.host)
        open_ollama(f"http://me:secret@{address}", print).__enter__()


def test_a_host_that_is_no_address_is_bad_input():
    with pytest.raises(InputError, match="not an address"):
        open_ollama("127.0.0.1:port", print).__enter__()


def test_the_running_ollama_is_used_and_left_running(monkeypatch):
    with FakeOllama() as running:
        monkeypatch.setenv("OLLAMA_HOST", running.host)
        with open_ollama(None, print) as ollama:
            assert ollama.host == running.host
        assert answers(running.host)


def test_with_none_running_one_is_started_without_cloud_and_stopped(program):
    said = []
    with open_ollama(None, said.append) as ollama:
        reply = ollama.model("agent", context=99, timeout=5).chat([], max_tokens=9)
    assert reply.text == "no cloud: 1"
    assert ollama.host.startswith("http://127.0.0.1:")
    assert ollama.host in said[0]
    assert not answers(ollama.host)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_started_server_does_not_outlive_its_owner(program, stop):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as owner:
        host = owner.stdout.readline().strip()
        assert host and answers(host)
        owner.send_signal(stop)
    deadline = time.monotonic() + 20
    while answers(host):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_server_that_cannot_start_points_to_its_log(program, cache):
    program.write_text("#!/bin/sh\necho no room; exit 1")
    with pytest.raises(OutageError, match=r"did not start.*ollama\.log"):
        open_ollama(None, print).__enter__()
    assert "no room" in (cache / "ollama.log").read_text()


def test_an_absent_model_names_the_pull_command_and_the_models_there():
    with (
        FakeOllama() as server,
        pytest.raises(InputError, match=r"agent:latest, writer.*`ollama pull big:7b`"),
    ):
        model(server, "big:7b")


@pytest.mark.parametrize(("own", "used"), [(2048, 2048), (32768, 4096), (None, 4096)])
def test_the_context_is_the_smaller_of_the_configured_and_the_models_own(own, used):
    with FakeOllama(context=own) as server:
        assert model(server).context == used


def test_the_digest_follows_weights_and_context_but_not_the_host_or_spelling():
    with FakeOllama() as server, FakeOllama() as other:
        before = model(server).digest
        assert model(other, "writer:latest").digest == before
        assert model(server, context=2048).digest != before
        server.models["writer:latest"] = "pulled again"
        assert model(server).digest != before


@pytest.mark.parametrize(("own", "used"), [(2048, 2048), (16_384, 16_384), (262_144, 32_768), (None, 8192)])
def test_with_no_context_configured_the_server_is_asked(own, used):
    with FakeOllama(context=own) as server:
        assert model(server, context=None).context == used


def test_a_larger_context_is_requested_only_for_a_prompt_that_needs_it():
    with FakeOllama(context=16_384) as server:
        asked = model(server, context=None)
        for words in (10, 6000):
            asked.chat([{"role": "user", "content": "word " * words}], max_tokens=9)
        assert asked.digest == model(server, context=8192).digest
    assert [request["options"]["num_ctx"] for request in server.requests] == [8192, 16_384]
