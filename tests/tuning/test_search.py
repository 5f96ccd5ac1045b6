import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from apexflow import Problem, Spec, meta_run
from apexflow.core.errors import InputError
from tests.tuning.hills import SPEC, domain, hills, step_up


def run(train, validation, **keys):
    return meta_run(train, validation, **{"slot": "knob", "spec": SPEC} | keys)


def test_the_default_proposer_climbs_with_no_model():
    found = run(*domain(), rounds=8)
    assert found.verdict == "adopt"
    assert found.value["x"] == pytest.approx(0.8, abs=0.1)
    assert found.gain.points == pytest.approx(50 * (0.8 - abs(found.value["x"] - 0.8)), abs=0.01)


def test_a_verdict_is_never_measured_on_the_problems_or_seeds_that_shaped_the_value():
    calls = []
    found = run(hills("train", 0.8, calls=calls), hills("val", -0.8, calls=calls), propose=step_up)
    assert (found.verdict, found.value, found.candidate) == ("reject", {"x": 0}, {"x": 0.75})
    train, validation = ([call for call in calls if call[0].startswith(name)] for name in ("train", "val"))
    assert {value["x"] for _, value, _ in validation} == {0, 0.75}
    assert not {seed for *_, seed in train} & {seed for *_, seed in validation}


def test_given_seeds_are_the_ones_used():
    calls = []
    run(*domain(calls=calls), seeds=(0, 1), val_seeds=(2, 3))
    assert {(name.split("-")[1], seed) for name, _, seed in calls} == {
        ("train", 0), ("train", 1), ("val", 2), ("val", 3)
    }  # fmt: skip


def test_overlapping_problem_names_raise():
    with pytest.raises(InputError, match="share their name"):
        run(hills("same"), hills("same"))


def test_shared_problem_objects_raise_under_any_name():
    train = hills("train")
    with pytest.raises(InputError, match="overlap"):
        run(train, train[:1])
    with pytest.raises(InputError, match="share one function object"):
        run(train, [Problem("renamed", train[0].fn)])


def test_overlapping_seed_sets_raise():
    with pytest.raises(InputError, match="both hold 1"):
        run(*domain(), seeds=(0, 1), val_seeds=(1, 2))


@dataclass
class Scoring:
    name: str
    inner: Problem

    def score(self, value, seed):
        return self.inner.fn(value, seed)


@pytest.mark.parametrize(
    "given_as",
    [
        lambda split: [(each.name, each.fn) for each in split],
        lambda split: {each.name: each.fn for each in split},
        lambda split: [{"name": each.name, "fn": each.fn} for each in split],
        lambda split: [SimpleNamespace(name=each.name, measure=each.fn) for each in split],
        lambda split: [Scoring(each.name, each) for each in split],
    ],
)
def test_any_name_with_a_function_is_a_problem(given_as):
    assert run(*map(given_as, domain())) == run(*domain())


@pytest.mark.parametrize("budget", [10, 60, 200])
def test_the_budget_binds_and_cost_is_the_calls_made(budget):
    calls = []
    found = run(*domain(count=40, calls=calls), budget=budget)
    assert 0 < len(calls) == found.cost <= budget


def test_noise_is_seldom_adopted():
    def flat(prefix):
        return [Problem(each.name, each.fn) for each in hills(prefix, count=8, noise=1000)]

    verdicts = [run(flat("train"), flat("val"), rounds=1, seed=seed).verdict for seed in range(60)]
    assert 0 < verdicts.count("adopt") <= 18


@pytest.mark.parametrize(
    ("broken", "said"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: math.nan, "nan")]
)
def test_a_crash_is_a_missing_result_and_adopts_nothing(broken, said):
    validation = [Problem(f"v{n}", lambda value, seed: 1 if value["x"] else broken()) for n in range(3)]
    found = run(hills("train"), validation, propose=step_up)
    assert found.verdict == "inconclusive"
    assert said in found.reason


def test_a_proposal_is_held_to_its_bounds_and_keeps_the_numbers_that_it_leaves_out():
    spec = Spec({"x": (0, -1, 1), "count": (2, 1, 5), "other": (0.5, 0, 1)}, whole=["count"])
    found = run(*domain(), spec=spec, propose=lambda request: [{"x": 9, "count": 3.2}])
    assert found.value == {"x": 1, "count": 3, "other": 0.5}
    assert isinstance(found.value["count"], int)


def test_a_proposer_sees_bounds_and_training_scores():
    asked = []
    run(*domain(), propose=lambda request: asked.append(request) or step_up(request), rounds=2)
    assert asked[1].bounds == {"x": (-1, 1)}
    assert asked[1].tried == [({"x": 0}, 0.6), ({"x": 0.25}, 0.725)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"spec": {"x": (0, 1)}}, r"\(start, low, high\)"),
        ({"spec": {"x": (5, 0, 1)}}, r"\(start, low, high\)"),
        ({"spec": None}, "must be a Spec"),
        ({"propose": lambda request: ["__import__('os')"]}, "finite numbers named x"),
        ({"propose": lambda request: {"y": 1}}, "finite numbers named x"),
        ({"propose": lambda request: {"x": math.inf}}, "finite numbers named x"),
        ({"rounds": 0}, "rounds"),
    ],
)
def test_bad_input_names_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        run(*domain(), **keys)


def evolved(score, spec):
    splits = ([Problem(f"{split} {n}", lambda value, seed: score(value)) for n in range(8)] for split in "tv")
    return meta_run(*splits, slot="knob", spec=spec).value


@pytest.mark.parametrize(("population", "reached"), [(1, 0), (2, 3)])
def test_a_population_crosses_a_valley_that_stops_a_climb(population, reached):
    def one_more(request):
        return {"x": request.value["x"] + 1}

    spec = Spec({"x": (0, 0, 3)}, whole=["x"], propose=one_more, population=population)
    assert evolved(lambda value: (0.5, 0.3, 0.7, 0.9)[value["x"]], spec) == {"x": reached}


def test_numbers_in_one_spec_evolve_jointly_where_neither_helps_alone():
    def score(value):
        return min(value.get("x", 0), value.get("y", 0))

    bounds = (0, -1, 1)
    assert [evolved(score, {name: bounds})[name] for name in "xy"] == [0, 0]
    assert score(evolved(score, dict.fromkeys("xy", bounds))) > 0.1
