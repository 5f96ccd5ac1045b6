import random

import pytest

from apexflow import SelfImproveConfig, self_improve
from apexflow.loop import entrants
from apexflow.loop.race import Race, RaceRecord, Selection, TaskSampler
from apexflow.report.ticks import attempt_line
from apexflow.tuning import slots
from apexflow.tuning.replay import replay_bench, replay_of
from tests.tuning.hills import config, step_up
from tests.world import World, offering

PATIENT = {"explore": 0.0, "order": 0.0}


def search(number):
    """The last of four candidates is the best, so a head start for the first is a mistake."""
    draw = random.Random(number)
    parent = [float(draw.random() < 0.4) for _ in range(18)]
    scores = [{task: float(draw.random() < p) for task in range(18)} for p in (0.3, 0.4, 0.5, 0.8)]
    return RaceRecord(parent=parent, prices=[0] * 4, scores=scores)


def recorded(count, tick=0):
    return [replay_of(f"{tick}{number:03x}", tick, search(number + 100 * tick)) for number in range(count)]


def test_a_replay_uses_only_candidates_and_tasks_whose_results_were_all_observed():
    scores = [dict.fromkeys(range(6), 1), {9: 1}, dict.fromkeys(range(2, 8), 0), dict.fromkeys(range(7), 0.5)]
    replay = replay_of("a", 1, RaceRecord(parent=range(10), prices=(0, 0, 0, 0.1), scores=scores))
    assert len(replay.scores) * len(replay.parent) == 12
    assert all(len(row) == len(replay.parent) for row in replay.scores)
    assert replay_of("a", 1, RaceRecord(parent=[0] * 4, prices=(0, 0), scores=({0: 1, 1: 1}, {2: 0}))) is None


def test_a_replay_weighs_failed_and_passed_tasks_as_they_occur_and_not_as_they_were_sampled():
    parent = [0] * 4 + [1] * 16
    breaks_half, harmless = [1, 1, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]
    race = Race(parent, [0, 0], Selection(), TaskSampler())
    race.scores = [dict(enumerate(row)) for row in (breaks_half, harmless)]
    replay = replay_of("a", 1, race.record())
    assert replay.merits[1] - replay.merits[0] == pytest.approx(0.25) == race.lead(1) - race.lead(0)


def test_a_missing_result_is_not_recorded_as_a_zero():
    race = Race([0, 0], [0, 0], Selection(), TaskSampler())
    list(race.steps(lambda candidate, tasks: [None if task == candidate else 1 for task in tasks]))
    assert race.record().scores == ({1: 1}, {0: 1})


def test_a_replay_scores_how_soon_a_good_candidate_is_found():
    def mean(numbers):
        return sum(replay.score({"selection": numbers}, 0) for replay in recorded(20)) / 20

    assert 0.3 < mean({"explore": 0, "order": 0.5}) < mean(PATIENT) < 0.8


def test_a_hundred_replayed_results_are_one_call_and_splits_never_change():
    few, more = (replay_bench(recorded(count), "selection", {}) for count in (4, 9))
    assert few.train[0].calls == 48 / 100
    assert {p.name for p in few.train} < {p.name for p in more.train}
    assert not {p.name for p in more.train} & {p.name for p in more.validation}
    assert replay_bench(recorded(3), "selection", {}) is None


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, tasks=100, loop={"budget": 600})


def three_rules(request):
    return [f"Rule {request.seed} {n}." for n in range(3)] if request.slot == "rules" else PATIENT


def test_search_slots_wait_for_searches_and_are_then_ranked_like_any_other(world):
    only = self_improve(world.store, world.config(slots=["selection"]))
    assert (only.ticks, "too few new searches" in only.stopped) == ([], True)
    both = world.config(slots=["rules", "selection"], budget=400)
    ticks = []
    while not ticks or ticks[-1].targets == ["rules"]:
        ticks += self_improve(world.store, both, propose=three_rules).ticks
        assert len(ticks) < 12
    assert len(ticks) > 4
    assert ticks[-1].why["selection"].startswith("little tried")
    attempt = next(each for each in ticks[-1].attempts if each.slot == "selection")
    assert (attempt.domain, attempt.estimate) == ("searches", True)
    assert 0 < attempt.cost <= ticks[-1].budgets["selection"]


def test_an_adopted_value_steers_later_searches_and_is_examined_on_them_alone(world, monkeypatch):
    archive, raced = recorded(16), []
    monkeypatch.setattr(slots, "replays", lambda store: archive)
    monkeypatch.setattr(entrants, "Race", lambda *given: raced.append(given[2]) or Race(*given))
    stubborn = {"selection": {"explore": (0, 0, 2), "order": (0.5, 0, 0.5)}}
    given = {"specs": stubborn, "rounds": 1}

    report = self_improve(world.store, world.config(slots=["selection"], **given), propose=three_rules)
    (tick,) = report.ticks
    assert (tick.verdicts, tick.unexamined) == ({"selection/searches": "adopt"}, ["selection/searches"])
    assert "an estimated +" in attempt_line(tick.attempts[0])
    assert (report.total_gain, report.releases, world.requests) == (0, [], [])

    self_improve(world.store, world.config(budget=3000), propose=three_rules)
    assert raced == [Selection(**PATIENT)]

    again = self_improve(world.store, world.config(slots=["selection"], **given), propose=three_rules)
    assert (again.ticks, "too few new searches" in again.stopped) == ([], True)

    archive += recorded(24, tick=2)
    (tick,) = self_improve(world.store, world.config(slots=["selection"], **given), propose=three_rules).ticks
    assert [(each.attempt, each.status) for each in tick.judged] == [("1/selection/searches", "passed")]
    assert "on 24 replays" in tick.judged[0].reason


def test_a_run_on_problems_leaves_an_agents_release_alone(tmp_path):
    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1})
    assert self_improve(world.store, propose=offering("Always be GOOD.")).live == 1
    (world.folder / "prompt.md").write_text("An edit that only a run on tasks may act on.")
    assert self_improve(world.store, config(), propose=step_up).live == 1


def test_tasks_and_problems_can_share_a_tick(tmp_path):
    world = World(tmp_path, tasks=100, base=0, effects={"GOOD": 1})
    domains = {"main": [world.in_split(name) for name in ("train", "validation", "exam")], **config().domains}

    def propose(request):
        return ["Always be GOOD."] if request.slot == "rules" else step_up(request)

    mixed = SelfImproveConfig(domains=domains, specs=config().specs)
    (tick,) = self_improve(world.store, mixed, propose=propose).ticks
    assert tick.verdicts == {"rules/main": "adopt", "knob/d": "adopt"}
    assert (tick.release, tick.unexamined) == (1, ["knob/d"])
