import pytest

from benchmarks import llama_cpp


def test_a_missing_program_is_named_before_any_download(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="llama-server"), llama_cpp.served("no/model", 1024, 1):
        pass
