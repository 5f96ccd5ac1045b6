import huggingface_hub
import pytest

from apexflow.errors import InputError, OutageError
from apexflow.models.server import Ollama
from tests.fake_ollama import FakeOllama


@pytest.fixture
def repository(tmp_path, monkeypatch, cache):
    folder = tmp_path / "repository"
    folder.mkdir()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(folder))
    return folder


def model(server, name="hf:Owner/Tiny"):
    return Ollama(server.host, print).model(name, context=4096, timeout=5)


def test_only_the_needed_files_are_imported_and_only_once(repository):
    for name in ["model.safetensors", "config.json", "tokenizer.json", "training_args.bin"]:
        (repository / name).write_text(name)
    with FakeOllama() as server:
        assert model(server) == model(server)
    [created] = server.created
    assert (created["model"], created["quantize"]) == ("owner/tiny:q8_0", "q8_0")
    assert set(created["files"]) == {"model.safetensors", "config.json", "tokenizer.json"}


def test_a_repository_without_safetensors_points_to_ollama_pull(repository):
    with FakeOllama() as server, pytest.raises(InputError, match=r"ollama pull hf\.co/Owner/Tiny"):
        model(server)


def test_a_malformed_name_is_bad_input(cache):
    with FakeOllama() as server, pytest.raises(InputError, match="hf:OWNER/NAME"):
        model(server, "hf:a/b/c")


def test_a_failed_download_is_an_outage(monkeypatch, cache):
    def fail(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    with FakeOllama() as server, pytest.raises(OutageError, match="no network"):
        model(server)
