"""Tokens, money and seconds: recorded as they were billed, foreseen by the doctor, and held to `max_cost`."""

import json
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from apexflow import self_improve
from apexflow.core.profile import Profile
from apexflow.core.progress import listen
from apexflow.core.settings import Settings
from apexflow.core.spend import Price, Spend
from apexflow.core.task import Task
from apexflow.errors import ApexflowError
from apexflow.evaluation.agents.function import FunctionAgent
from apexflow.evaluation.limit import cost_limit, within_max_cost
from apexflow.evaluation.meter import Meter
from apexflow.models import endpoint
from apexflow.runtime.doctor.checks import diagnose, doctor_page
from apexflow.store.cache import Cache
from tests.fake_service import FakeService, completion
from tests.models.test_hosted import play
from tests.world import World, offering

GOOD = "Always be GOOD."


def paying(folder, **sections):
    """Each run reports a cost of 0.01."""
    world = World(folder, effects={"GOOD": 0.6}, base=0.2, tasks=100, **sections)
    answer = world.answer
    world.answer = lambda r: answer(r) | {"cost": 0.01, "usage": {"input_tokens": 90, "output_tokens": 10}}
    return world


def test_what_is_unknown_is_not_zero_in_a_sum():
    known, unknown = Spend.of_call(100, 20).at(Price(input=1000, output=10_000)), Spend.of_call(seconds=1)
    assert (known.money, (unknown + unknown).money, (unknown + unknown).tokens) == (0.3, None, None)
    assert str(known + unknown) == "2 calls, at least 120 tokens, a cost of at least 0.30"
    assert ((known + unknown).whole_money, (known + known).whole_money) == (None, 0.6)


@pytest.mark.parametrize(
    ("reply", "tokens", "money"),
    [
        ({"usage": {"input_tokens": 7, "output_tokens": 3}}, 10, 0.013),
        ({"usage": SimpleNamespace(prompt_tokens=7, completion_tokens=3), "cost": "0.5"}, 10, 0.5),
        ({"usage": {"prompt_tokens": 7, "completion_tokens": 1, "total_tokens": 10}}, 10, 0.013),
        ({"usage": {"input_tokens": 2, "cache_read_input_tokens": 5, "output_tokens": 3}}, 10, 0.013),
        ({"usage": {"prompt_tokens": 7, "cache_read_input_tokens": 5, "completion_tokens": 3}}, 10, 0.013),
        ({"cost": 0}, None, 0),
        ({"usage": "many", "cost": float("nan"), "spent": 3}, None, None),
        ({"usage": {"input_tokens": -7, "output_tokens": 3}, "cost": {"total": 1}}, None, None),
    ],
)
def test_a_result_keeps_what_the_agent_reported_and_a_cached_one_costs_nothing(
    reply, tokens, money, tmp_path
):
    agent = FunctionAgent(lambda request: {"output": "a", **reply}, "1", 5)
    agent = agent.on(None, {None: Price(input=1000, output=2000)})
    meters = [Meter(Cache(tmp_path), stage, 9) for stage in "ab"]
    first, second = (agent.run(Profile(prompt="p"), Task(id="1", input="q"), 0, each) for each in meters)
    assert (first.spent.tokens, first.spent.money, second.spent) == (tokens, money, first.spent)
    assert first.spent.seconds > 0 and [each.made for each in meters] == [first.spent, Spend()]


def test_the_recorded_cost_is_what_the_server_billed(tmp_path, monkeypatch):
    """The agent, the judge and the writer all meet empty, failed, cut-off and malformed replies."""
    monkeypatch.setattr(endpoint, "FIRST_WAIT_SECONDS", 0)
    bills, lock = [], threading.Lock()

    def billing(request):
        with lock:
            bills.append(usage := {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 7})
            turn = len(bills) % 41
        spoilt = {3: completion(""), 9: completion("Half", "error"), 17: completion('{"rea', "length")}
        spoilt[29] = completion('{"reason": 3}')
        return (spoilt.get(turn) or completion(play(request))) | {"usage": usage}

    with FakeService(billing) as service:
        world = World(tmp_path, tasks=60, model={"url": service.url, "name": "big"}, loop={"budget": 400})
        (tmp_path / "rubric.md").write_text("The answer is right.")
        world.settings["agent"] = {"concurrency": 3}
        world.set(
            main={"scorer": "judge", "rubric": "rubric.md", "trust_judge": True},
            **{"model.price": {"input": 1.25, "output": 10}},
        )
        report = self_improve(world.store)
    read, written = (sum(each[key] for each in bills) for key in ("prompt_tokens", "completion_tokens"))
    billed = pytest.approx((1.25 * read + 10 * written) / 10**6, abs=1e-9)
    assert (report.spent.input_tokens, report.spent.output_tokens) == (read, written)
    assert report.spent.whole_money == billed and len(bills) > report.spent.calls
    calls = world.store.sql("FROM calls")
    assert set(calls["role"]) == {"agent", "judge", "writer"} and "cut off" in set(calls["ending"])
    assert calls["money"].sum() == billed == world.rows("FROM ticks")[0]["money"]


def test_calls_that_two_attempts_share_count_once_and_an_unusable_reply_is_paid_for(tmp_path):
    world = paying(tmp_path, loop={"slots": ["rules", "examples"]})
    answer = world.answer
    world.answer = lambda request: {"cost": 0.01} if len(world.requests) == 5 else answer(request)
    (tick,) = self_improve(world.store, propose=offering(GOOD)).ticks
    assert tick.cost == tick.spent.calls == len(world.requests) and tick.spent.uncounted == 1
    assert tick.spent.money == pytest.approx(0.01 * len(world.requests))
    assert sum(each.calls for each in tick.attempts) < sum(each.cost for each in tick.attempts)
    made = world.rows("SELECT count(attempt) AS n FROM calls")[0]["n"]
    assert world.rows("SELECT sum(calls) AS n FROM attempts WHERE seconds > 0") == [{"n": made}]
    runs = "SELECT DISTINCT input_tokens, money, seconds > 0 AS timed FROM evaluations WHERE score >= 0"
    assert world.rows(runs) == [{"input_tokens": 90, "money": 0.01, "timed": True}]
    bare, better = world.rows("FROM release_costs")
    assert (bare["added_tokens"], better["money"]) == (0, pytest.approx(0.01)) and better["added_tokens"] > 0


def test_a_run_stops_within_one_batch_of_max_cost_and_the_next_goes_on(tmp_path):
    world, twin = (paying(tmp_path / name, agent={"concurrency": 4}) for name in "ab")
    world.set(loop={"max_cost": 0.25})
    stops = before = 0
    while (report := self_improve(world.store, propose=offering(GOOD))).out_of_time:
        assert "`max_cost`" in report.stopped and 25 <= len(world.requests) - before < 25 + 4
        stops, before = stops + 1, len(world.requests)
    assert stops > 3 and report.releases == [1]
    assert report == self_improve(twin.store, propose=offering(GOOD))
    assert len(world.requests) == len(twin.requests) == report.cost
    assert len({each.look.seed for each in world.store.events() if each.look}) == 1


def test_max_cost_does_not_pass_in_silence_when_costs_are_unknown(tmp_path):
    world, said = World(tmp_path, tasks=60, loop={"max_cost": 1, "slots": ["examples"]}), []
    assert [check.name for check in diagnose(world.store).checks if not check.ok] == ["max_cost"]
    with pytest.raises(ApexflowError, match="`max_cost` cannot be kept"):
        self_improve(world.store)
    assert len(world.requests) <= 3 + 10
    world.set(**{"model.price": {"input": 1, "output": 1}})
    world.requests.clear()

    def say(line):
        said.extend([len(world.requests)] * ("`max_cost` does not count" in line))

    with listen(SimpleNamespace(say=say, track=lambda *_: nullcontext(lambda calls: None))):
        self_improve(world.store)
    assert len(said) == 1 and said[0] <= 15 < len(world.requests)


def test_a_listed_model_keeps_its_own_price_beside_that_of_the_agent():
    large, usual = Price(input=5, output=5), Price(input=1, output=1)
    for first, wanted in (({"name": "large", "price": large}, large), ("large", usual)):
        assert Settings(agent={"models": [first, "small"], "price": usual}).agent_prices["large"] == wanted


def test_the_doctor_says_what_a_tick_will_cost(tmp_path):
    found = diagnose((world := paying(tmp_path, loop={"slots": ["examples"]})).store)
    expected = found.outlook
    assert expected.tick_money == pytest.approx(0.01 * expected.tick_calls)
    assert (expected.tick_tokens, expected.tick_money_at_most) == (100 * expected.tick_calls, 15)
    assert f"It costs about {expected.tick_money:.2f}, or 15.00" in "".join(doctor_page(found))
    assert world.rows("FROM calls") == []


def test_a_run_that_is_opened_again_takes_the_limit_as_it_then_stands():
    with within_max_cost(Settings(loop={"max_cost": 50})):
        with within_max_cost(Settings(loop={"max_cost": 1})):
            assert cost_limit().most == 1
        assert cost_limit().most == 50
