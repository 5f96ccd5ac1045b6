import pickle
import time

import pytest

from apexflow import self_improve
from apexflow.core.errors import InputError, OutageError
from apexflow.core.settings import Settings
from apexflow.models import ollama
from apexflow.models.models import Models
from tests.fake_ollama import Failure, FakeOllama
from tests.world import World, offering

HELLO = [{"role": "user", "content": "Hello"}]


def spread_over(*servers):
    with Models(Settings(model={"host": [each.host for each in servers], "name": "agent"})) as models:
        return models.agent()


def test_two_hosts_share_a_tick_and_give_the_results_of_one(tmp_path):
    def reply(request):
        time.sleep(0.005)
        system, question = (turn["content"] for turn in request["messages"])
        return "right" if "GOOD" in system or "1" in question else "wrong"

    def tick(name, host, concurrency):
        world = World(tmp_path / name, tasks=80, model={"host": host, "name": "agent"})
        world.settings["agent"] = {"concurrency": concurrency}
        world.set()
        report = self_improve(world.store, propose=offering("Always be GOOD."))
        return (
            report.live,
            report.cost,
            world.store.sql("SELECT * EXCLUDE (seconds) FROM evaluations ORDER BY ALL").to_json(),
        )

    with FakeOllama(reply) as first, FakeOllama(reply) as second:
        shared = tick("two", [first.host, second.host], 2)
        assert min(len(first.requests), len(second.requests)) > 0
        assert len(first.requests) + len(second.requests) == shared[1]
        assert shared == tick("one", first.host, 1)
    assert shared[0] == 1


def test_a_host_that_fails_is_rested_while_the_other_answers():
    with FakeOllama(lambda request: Failure()) as broken, FakeOllama() as working:
        model = pickle.loads(pickle.dumps(spread_over(broken, working)))
        assert [model.chat(HELLO, max_tokens=9).text for _ in range(3)] == ["ok"] * 3
        assert len(broken.requests) == ollama.ATTEMPTS
        working.reply = broken.reply
        with pytest.raises(OutageError):
            model.chat(HELLO, max_tokens=9)


def test_a_host_that_is_down_is_left_out_unless_all_are():
    with FakeOllama() as working:
        with FakeOllama() as down:
            pass
        assert list(spread_over(down, working).models) == [working.host]
    with pytest.raises(OutageError):
        spread_over(down, working)


def test_hosts_with_different_weights_are_refused():
    with FakeOllama() as first, FakeOllama() as second:
        second.models["agent:latest"] = "other"
        with pytest.raises(InputError, match="different weights"):
            spread_over(first, second)
