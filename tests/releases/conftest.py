import pytest

from tests.world import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path / "my-workspace", base=0.05, effects={"GOOD": 0.8}, tasks=120)
