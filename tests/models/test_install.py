import pytest

from apexflow.core.errors import OutageError
from apexflow.models import install


def test_a_failed_install_is_tried_again_and_a_finished_one_is_not(monkeypatch, cache):
    attempts, said = [], []

    async def unpack(prefix):
        prefix.mkdir(exist_ok=True)
        attempts.append(prefix)
        if len(attempts) == 1:
            raise RuntimeError("no network")

    monkeypatch.setattr(install, "_install", unpack)
    with pytest.raises(OutageError, match="no network"):
        install.install_ollama(said.append)
    assert install.install_ollama(said.append) == install.install_ollama(said.append)
    assert attempts == [cache / "ollama"] * 2
    assert len(said) == 2
    assert str(cache) in said[0]
