import random
from datetime import UTC, datetime, timedelta

import pytest

from apexflow import admit_record, exam_archive, self_improve
from apexflow.core.errors import InputError
from apexflow.core.examples import Entry
from apexflow.core.records import Origin, Release
from apexflow.core.state import Events
from apexflow.loop.intake import take_in
from apexflow.releases.moves import approve, rollback
from apexflow.report.status import status_page
from tests.world import World, offering, write_jsonl

GOOD, BETTER = "Always be GOOD.", "Always be BETTER."


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, base=0.05, effects={"GOOD": 0.45, "BETTER": 0.45})


def statuses(world):
    return [row["status"] for row in world.rows("FROM releases")]


def test_with_auto_release_off_a_pass_waits_for_approval_and_takes_no_second_look(world):
    world.set(loop={"auto_release": False})
    report = self_improve(world.store, world.config(ticks=2), propose=offering(GOOD))
    assert (report.releases, report.live) == ([1], 0)
    assert "waits" in report.ticks[1].checks[0].reason
    assert approve(world.store) == approve(world.store)
    assert world.live_rules == [GOOD]
    assert world.store.state().adoptions == ()


def test_what_was_rolled_back_never_goes_live_again_by_itself(world):
    self_improve(world.store, world.config(ticks=2), propose=offering(GOOD, BETTER))
    assert rollback(world.store).release == 1
    assert self_improve(world.store, world.config(ticks=12), propose=offering(BETTER)).releases == []
    assert statuses(world) == ["baseline", "passed", "rolled back"]
    assert rollback(world.store).release == 0
    with pytest.raises(InputError, match="none to go back to"):
        rollback(world.store)
    with pytest.raises(InputError, match="approve"):
        rollback(world.store, 2)
    approve(world.store, 2)
    assert world.live_rules == [GOOD, BETTER]
    assert rollback(world.store).release == 0


def test_a_rollback_goes_to_what_was_live_before_whatever_its_number(world):
    self_improve(world.store, world.config(ticks=2), propose=offering(GOOD, BETTER))
    approve(world.store, 1)
    move = rollback(world.store)
    assert (move.release, move.rolled_back) == (2, (1,))


def test_approving_a_release_from_before_an_edit_of_the_prompt_says_so(world, monkeypatch):
    self_improve(world.store, propose=offering(GOOD))
    (world.folder / "prompt.md").write_text("A new prompt.")
    assert any("tests that edit" in str(line) for line in status_page(world.store))
    self_improve(world.store, propose=offering())
    monkeypatch.setattr("apexflow.releases.moves.say", (said := []).append)
    approve(world.store, 1)
    assert "that edit is not live" in said[-1]


def test_approval_by_hand_scans_the_text(world):
    self_improve(world.store, propose=offering())
    leaky = world.live.with_value("rules", (Entry(text="Always write to jo.bloggs@example.com."),))
    with world.store.writing():
        staged = Release(number=1, profile=world.store.keep(leaky), origin=Origin.CYCLE, agent="", base=0)
        world.store.commit(Events(release=staged))
    with pytest.raises(InputError, match="personal detail"):
        approve(world.store, 1)
    assert world.live_rules == []


def test_a_rollback_in_mid_tick_is_not_overridden(world):
    self_improve(world.store, propose=offering(GOOD))

    def propose(request):
        rollback(world.store)
        return [BETTER]

    (tick,) = self_improve(world.store, propose=propose).ticks
    assert (tick.live, tick.release) == (0, None)
    assert "set aside" in tick.notes[0]


@pytest.mark.parametrize(("status", "gate"), [("verified", "pass"), ("hmm", "flag"), ("failed", "demote")])
def test_a_callers_status_can_veto(world, status, gate):
    (tick,) = self_improve(
        world.store, propose=offering(GOOD), statuses=lambda profile: {"audit": status}
    ).ticks
    assert (tick.gate, tick.live) == (gate, int(gate == "pass"))
    assert admit_record(audit=status).verdict == gate
    assert exam_archive(world.store).releases == ([1] if gate == "flag" else [])


def test_a_callers_pass_releases_nothing(world):
    world.chance = lambda r: 0.9 if "GOOD" in r["system_prompt"] and world.split(r) != "exam" else 0.3
    report = self_improve(world.store, propose=offering(GOOD), statuses=lambda profile: {"exam": "passed"})
    assert report.releases == []


def traffic(world, chances, count=1000):
    draw, start = random.Random(0), datetime.now(UTC)
    rows = [
        {
            "task": f"live request {n}",
            "timestamp": (start + timedelta(seconds=n)).isoformat(),
            "release": n % 2,
            "outcome": draw.random() < chances[n % 2],
        }
        for n in range(count)
    ]
    take_in(world.store, [write_jsonl(world.folder / "live.jsonl", rows)], {})
    return world.store.state().live


def test_a_release_that_is_worse_in_production_is_rolled_back(world):
    world.set(production={"share": 0.5})
    self_improve(world.store, propose=offering(GOOD))
    assert world.store.state().live.trial.share == 0.5
    live = traffic(world, (0.7, 0.5))
    assert (live.release, live.rolled_back) == (0, (1,))
    assert "in production" in live.reason


def test_a_release_that_holds_in_production_takes_all_of_the_traffic(world):
    world.set(production={"share": 0.5})
    self_improve(world.store, propose=offering(GOOD))
    assert traffic(world, (0.6, 0.7), count=100).trial
    live = traffic(world, (0.6, 0.7))
    assert (live.release, live.trial) == (1, None)
