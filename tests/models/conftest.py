import pytest

from apexflow.models import ollama
from apexflow.models.programs import free_port


@pytest.fixture(autouse=True)
def _no_running_ollama_and_no_waits(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    monkeypatch.setattr(ollama, "FIRST_WAIT_SECONDS", 0)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("APEXFLOW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
