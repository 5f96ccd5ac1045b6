import pytest


@pytest.fixture(autouse=True)
def _on_prefect(prefect_server):
    pass
