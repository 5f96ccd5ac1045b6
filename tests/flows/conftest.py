import json

import pytest

from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules


@pytest.fixture(autouse=True)
def _on_prefect(prefect_server):
    pass


@pytest.fixture
def writer():
    """An Ollama that writes whatever the test has put in `writer.rules` and `.principles`."""

    def reply(request):
        if "rules" in request["format"]["properties"]:
            return json.dumps(rules(*server.rules))
        return json.dumps({"principles": server.principles})

    with FakeOllama(reply=reply) as server:
        server.rules, server.principles = ["Always be GOOD."], []
        server.settings = {"host": server.host, "name": "writer"}
        yield server
