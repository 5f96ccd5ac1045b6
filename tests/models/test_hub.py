import errno

import gguf
import huggingface_hub
import pytest

from apexflow.core.errors import InputError, OutageError
from apexflow.models.convert import convert
from apexflow.models.download import choose_gguf
from apexflow.models.server import Ollama
from tests.fake_ollama import CurrentOllama, FakeOllama
from tests.models.tiny_model import write_model

PARTS = ["q8_0/tiny-q8_0-00001-of-00002.gguf", "q8_0/tiny-q8_0-00002-of-00002.gguf"]


@pytest.fixture
def fetched():
    return []


@pytest.fixture
def repository(tmp_path, monkeypatch, cache, fetched):
    folder = tmp_path / "repository"
    write_model(folder)

    def download(_, allow_patterns=(), **__):
        fetched.extend(allow_patterns)
        return str(folder)

    def listing(_, **__):
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*.*")]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    return folder


def publish(repository, *names):
    for name in names:
        (repository / name).parent.mkdir(exist_ok=True)
        convert(repository, repository / name)


def model(server, name="hf:Owner/Tiny"):
    return Ollama(server.host, print).model(name, context=4096, timeout=5)


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_safetensors_reach_ollama_as_one_gguf_file_and_only_once(repository, cache):
    with CurrentOllama() as server:
        assert model(server) == model(server)
    [created], [blob] = server.created, server.blobs.values()
    assert created["model"] == "owner/tiny:q8_0" and blob.startswith(b"GGUF")
    assert ".ToolCalls" in created["template"] and "<|im_end|>" in created["parameters"]["stop"]
    assert not list(cache.glob("*.gguf"))


def test_a_model_that_was_imported_before_keeps_its_name_and_digest(repository, fetched):
    publish(repository, "tiny-Q8_0.gguf")
    with CurrentOllama(models=["owner/tiny:q8_0"]) as server:
        found = model(server)
    assert (found.name, found.digest) == ("owner/tiny:q8_0", "623dee5eb8fe6f28cfed1714")
    assert not fetched and not server.created


@pytest.mark.parametrize(("suffix", "tag", "file"), [("", "gguf", "Q8_0"), (":Q4_K_M", "q4_k_m", "Q4_K_M")])
def test_a_repositorys_own_gguf_is_all_that_is_fetched(repository, fetched, suffix, tag, file):
    publish(repository, "tiny-Q8_0.gguf", "tiny-Q4_K_M.gguf")
    with CurrentOllama() as server:
        for _ in range(2):
            assert model(server, f"hf:Owner/Tiny{suffix}").name == f"owner/tiny:{tag}"
    assert fetched == list(server.created[0]["files"]) == [f"tiny-{file}.gguf"]


@pytest.mark.parametrize(
    ("files", "named", "chosen"),
    [
        (["mmproj-Q8_0.gguf", "a-F16.gguf", "a.Q4_K_M.gguf", "a-Q2_K.gguf"], "", ["a.Q4_K_M.gguf"]),
        (["a-Q6_K_L.gguf", "a-Q6_K.gguf"], "q6_k", ["a-Q6_K.gguf"]),
        (["a-BF16.gguf"], "f16", []),
        (["model.gguf"], "", ["model.gguf"]),
        (["mmproj.gguf", "imatrix.gguf", "model.safetensors"], "", []),
        (PARTS[::-1], "", PARTS),
        ([*PARTS, "tiny-q8_0.gguf"], "", ["tiny-q8_0.gguf"]),
    ],
)
def test_the_choice_among_gguf_files(files, named, chosen):
    assert choose_gguf(files, named) == chosen


def test_a_split_file_goes_only_to_an_ollama_that_reads_it(repository, fetched):
    publish(repository, *PARTS)
    with FakeOllama() as old, pytest.raises(InputError, match=r"one of 2 parts.*0\.35"):
        model(old)
    assert not fetched
    with CurrentOllama() as server:
        model(server)
    assert list(server.created[0]["files"]) == [name.partition("/")[2] for name in PARTS]


def test_an_absent_quantization_lists_those_there(repository):
    publish(repository, "tiny-Q8_0.gguf")
    with CurrentOllama() as server, pytest.raises(InputError, match=r"in Q2_K.*tiny-Q8_0\.gguf"):
        model(server, "hf:Owner/Tiny:Q2_K")


def test_another_architecture_is_refused_before_its_weights_are_fetched(repository, fetched):
    write_model(repository, model_type="gemma3")
    with CurrentOllama() as server, pytest.raises(InputError, match=r"hf:Owner/Tiny.*gemma3.*GGUF"):
        model(server)
    assert "model.safetensors" not in fetched


def test_an_unknown_chat_format_is_left_to_ollama_and_an_old_one_is_said_to_guess(repository, capsys):
    (repository / "tokenizer_config.json").write_text('{"chat_template": "[INST]"}')
    for kind, guesses in [(FakeOllama, True), (CurrentOllama, False)]:
        with kind() as server:
            model(server)
        assert "template" not in server.created[0]
        assert ("guess the chat format" in capsys.readouterr().out) == guesses


def test_a_repository_without_weights_or_with_a_damaged_file_is_bad_input(repository):
    (repository / "model.safetensors").unlink()
    with CurrentOllama() as server:
        with pytest.raises(InputError, match="neither a GGUF file nor safetensors"):
            model(server)
        (repository / "tiny.gguf").write_text("not a model")
        with pytest.raises(InputError, match="not a sound GGUF file"):
            model(server)


def test_ollamas_own_reason_is_given(repository):
    with CurrentOllama() as server, pytest.raises(OutageError, match="HTTP 500, read-only file system"):
        server._create = lambda _: (500, {"error": "read-only file system"})
        model(server)


def test_a_full_disk_is_named(repository, monkeypatch):
    monkeypatch.setattr(gguf.GGUFWriter, "write_tensor_data", failing(OSError(errno.ENOSPC, "No space left")))
    with CurrentOllama() as server, pytest.raises(OutageError, match=r"No space left.*APEXFLOW_CACHE"):
        model(server)


def test_a_malformed_name_is_bad_input(cache):
    with FakeOllama() as server, pytest.raises(InputError, match="hf:OWNER/NAME"):
        model(server, "hf:a/b/c")


def test_with_no_network_an_earlier_download_serves_and_otherwise_it_is_an_outage(repository, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "list_repo_files", failing(OSError("no network")))
    with CurrentOllama() as server:
        assert model(server).name == "owner/tiny:q8_0"
        monkeypatch.setattr(huggingface_hub, "snapshot_download", failing(FileNotFoundError()))
        with pytest.raises(OutageError, match="no network"):
            model(server, "hf:Owner/Other")
