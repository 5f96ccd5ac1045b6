"""The slot `model`, and releases that are cheaper and no worse."""

import json
import random

import pytest

from apexflow import load, self_improve
from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.settings import Settings, parse
from apexflow.core.slot import slot_named
from apexflow.core.spend import Spend
from apexflow.core.stats.exam import look_level, run_exam
from apexflow.core.stats.pairs import eased, pair
from apexflow.core.task import Task
from apexflow.core.weights import Weights
from apexflow.errors import InputError
from apexflow.evaluation.agents.agent import NoAgent
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.result import Result
from apexflow.loop.worth import price, saving
from apexflow.releases.apply import apply
from apexflow.releases.moves import exported, rollback
from apexflow.report.releases import diff
from tests.fake_service import FakeService, completion
from tests.world import World, offering


def choosing(folder, skill, tasks=260, **loop):
    """Each model costs a tenth of the one before. `skill` is its score, which is the same on every task."""
    world = World(folder, tasks=tasks, agent={"models": list(skill)}, main={"scorer": "score"})
    world.set(loop={"slots": ["model"], "margin": 10, **loop})

    def answer(request):
        score, place = skill[request["model"]], list(skill).index(request["model"])
        return {"output": "", "score": score(request) if callable(score) else score, "cost": 0.1**place}

    world.answer = answer
    return world


def served(world):
    return load(world.folder).render("Hello")["model"]


def test_a_cheaper_model_that_is_as_good_is_released_and_production_follows_it(tmp_path, apexflow):
    world = choosing(tmp_path, {"large": 1, "small": 1})
    assert served(world) == "large"
    (tick,) = self_improve(world.store).ticks
    assert "it takes 10% of the money, and loses less than 10 points to release 0" in tick.checks[0].reason
    assert (tick.live, served(world), exported(world.store, "0").model) == (1, "small", "large")
    assert exported(world.store, "live").version == 3
    assert diff(world.store, 0, 1).changes == ["~ model: small, in place of your first model"]
    assert "runs on the model small" in apply(world.store).notes[0]
    assert world.rows("SELECT margin FROM releases WHERE live") == [{"margin": 10}]
    assert world.store.state().spent == pytest.approx(look_level(1)), (
        "only a gain gives the error budget back"
    )
    told = apexflow(world.folder, "log", "1").out + apexflow(world.folder, "status").out
    for words in (
        *("runs on small", "average: a cost of 0.10", "as cheaper: it takes 10% of the money"),
        *("use 1 of the exam, with at most a 1.25% chance of passing by luck", "1 time with no gain proved"),
    ):
        assert words in " ".join(told.split())
    rollback(world.store)
    assert apexflow(world.folder, "prompt", "--json").json["model"] == "large"
    assert self_improve(world.store).releases == [] and served(world) == "large"


@pytest.mark.parametrize(("margin", "priced"), [(None, True), (10, False)])
def test_with_no_margin_or_no_known_cost_an_equal_model_is_not_released(margin, priced, tmp_path):
    world = choosing(tmp_path, {"large": 0.8, "small": 0.8}, tasks=100)
    if not priced:
        world.answer = lambda request: {"output": "", "score": 0.8}
    (tick,) = self_improve(world.store, world.config(margin=margin)).ticks
    assert tick.live == 0 and ("its cost is unknown" in tick.attempts[0].reason) is not priced


def test_a_chain_of_small_losses_stops_at_the_margin_of_the_best_release(tmp_path):
    """The best is not the first: release 1 was let in for its price, and happens to be better."""
    world = choosing(tmp_path, {"a": 0.6, "b": 0.9, "c": 0.8, "d": 0.65}, margin=20)
    for name in "bcd":
        world.set(agent={"models": ["a", *{"b": "b", "c": "bc", "d": "bcd"}[name]]})
        for _ in range(2):  # The slot also tries the way back.
            (tick,) = self_improve(world.store).ticks
            if f"~ model: {name}" in tick.attempts[0].changes[0]:
                break
    assert (tick.attempts[0].verdict, tick.gate, served(world)) == ("adopt", "demote", "c")
    assert world.store.release("live").saving.rivals == (1, 0) and not world.store.state().adoptions


def test_a_cheaper_model_gets_examples_and_rules_of_its_own_before_it_is_judged(tmp_path):
    def small(request):
        return 0.2 + 0.4 * (len(request["messages"]) > 2) + 0.4 * ("GOOD" in request["system_prompt"])

    world = choosing(tmp_path, {"large": 1, "small": small}, slots=["model", "examples", "rules"], top_k=1)
    (tick,) = self_improve(world.store, propose=offering("Always be GOOD.")).ticks
    assert (tick.live, served(world), world.live_rules) == (1, "small", ["Always be GOOD."])
    assert world.live.all_examples() and not world.store.state().adoptions
    untaught = (each for each in world.requests if each["model"] == "small" and small(each) < 1)
    assert {world.split(each) for each in untaught} == {"train"}


def test_no_model_is_proposed_while_weights_name_one():
    fields = dict.fromkeys(("model", "base", "revision", "setting", "recipe", "sha256"), "trained")
    bare = Profile(prompt="Answer.")
    for parent, proposed in (
        (bare, ["small"]),
        (bare.with_value("weights", Weights(**fields, imprints=())), []),
    ):
        evidence = Evidence("model", parent, None, None, 100, 0, models=["large", "small"])
        assert slot_named("model").propose(evidence) == proposed


def test_a_model_that_is_no_longer_listed_leaves_production(tmp_path):
    world = choosing(tmp_path, {"large": 1, "small": 1, "other": 0}, tasks=120, margin=25)
    assert self_improve(world.store).live == 1
    world.set(agent={"models": ["large", "other"]})
    self_improve(world.store)
    assert served(world) == "large"


def test_a_retired_rule_goes_live_alone_only_under_a_margin(tmp_path):
    world = World(tmp_path, tasks=260, main={"scorer": "score"})
    world.answer = lambda request: {"output": "", "score": 0.2 + 0.6 * ("GOOD" in request["system_prompt"])}
    assert self_improve(world.store, propose=offering("Always be GOOD.")).live == 1
    world.answer = lambda request: {"output": "", "score": 0.8}
    assert self_improve(world.store, propose=offering()).ticks[0].verdicts == {"rules/main": "adopt"}
    assert world.live_rules
    world.set(loop={"margin": 10})
    assert self_improve(world.store, propose=offering()).live == 2 and not world.live_rules


def test_the_built_in_agent_runs_each_model_at_its_own_price(tmp_path):
    usage = {"usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
    with FakeService(lambda request: completion("right") | usage) as service:
        world = World(tmp_path, tasks=70)
        (tmp_path / "apexflow.toml").write_text(
            f"""model = {{ url = "{service.url}", name = "large", price = {{ input = 10, output = 10 }} }}
            agent.models = ["large", {{ name = "small", price = {{ input = 1, output = 1 }} }}]
            domains.main.tasks = "main.jsonl"
            loop = {{ margin = 40, ticks = 1, top_k = 1 }}"""
        )
        assert self_improve(world.store).live == 1
    rows = world.rows("SELECT model, round(money, 6) AS money FROM release_costs")
    assert rows == [{"model": "large", "money": 0.01}, {"model": "small", "money": 0.001}]
    assert {request["model"] for request in service.requests} == {"large", "small"}


def test_the_exam_passes_a_loss_of_just_the_margin_no_more_often_than_its_level():
    def passes(loss, seed):
        draw = random.Random(seed)
        pairs = (pair([1], [draw.random() >= loss]) for _ in range(300))
        return run_exam(eased(pairs, 10), {"": 300}, 0.05).status == "passed"

    assert sum(passes(0.1, seed) for seed in range(400)) <= 20
    assert sum(passes(0.02, seed) for seed in range(50)) >= 45


@pytest.mark.parametrize(("tokens", "points"), [(2050, 0), (5000, 2), (500, -2)])
def test_the_search_weighs_the_tokens_that_an_agent_reports(tokens, points):
    profiles, task = (Profile(prompt="a"), Profile(prompt="b")), Task(id="1", input="q")
    results = (Result(output="", spent=Spend.of_call(each, 0)) for each in (2000, tokens))
    done = [
        Evaluation(profile.id, task, 0, 1, result) for profile, result in zip(profiles, results, strict=True)
    ]
    assert price(Evaluator(None, {}, None, done=done), *profiles) == points / 100


@pytest.mark.parametrize(("money", "is_cheaper"), [(None, True), (0.5, True), (1, False)])
def test_a_shorter_prompt_gets_no_margin_if_the_agent_reports_that_it_costs_as_much(money, is_cheaper):
    long, short = Profile(prompt="word " * 100), Profile(prompt="word")
    done = [
        Evaluation(
            profile.id, Task(id="1", input="q"), seed, 1, Result(output="", spent=Spend.of_call(money=m))
        )
        for profile, m in ((long, money and 1), (short, money))
        for seed in range(9)
    ]
    assert bool(saving(Evaluator(NoAgent(), {}, None, done=done), long, short, 5)) is is_cheaper


@pytest.mark.parametrize(
    ("agent", "problem"),
    [
        ({"models": ["a", "a"]}, "a name of its own"),
        ({"models": ["a", "b"], "model": "b"}, "give no `model` beside it"),
        ({"models": ["a", None]}, "models"),
        ({"price": {"input": 1}}, "price.output"),
    ],
)
def test_a_mistake_in_the_models_is_named(agent, problem):
    with pytest.raises(InputError, match=problem):
        parse(Settings, {"agent": agent}, "test")


def test_an_older_format_is_given_neither_models_nor_a_margin(tmp_path):
    world = World(tmp_path, tasks=60, production={"format": 2}, loop={"slots": ["examples"]})
    assert self_improve(world.store).spent.calls == len(world.requests)
    commits = [json.loads(path.read_text()) for path in world.store.journal.folder.glob("0*.json")]
    assert commits and '"spent"' not in json.dumps(commits)
    with pytest.raises(InputError, match=r"`margin` under .loop. needs format 3"):
        self_improve(world.store, world.config(margin=5))
    world.set(agent={"models": ["a"]})
    with pytest.raises(InputError, match=r"`models` under .agent. needs format 3"):
        self_improve(world.store)


@pytest.mark.parametrize("slots", [["examples"], ["examples", "model"]])
def test_an_owner_is_told_when_slots_leaves_out_the_models_that_are_listed(slots, tmp_path, apexflow):
    world = choosing(tmp_path, {"large": 1, "small": 1}, tasks=60, slots=slots)
    told = apexflow(world.folder, "doctor").err
    assert ('To try it, add "model" to `slots`.' in told) == ("model" not in slots)
