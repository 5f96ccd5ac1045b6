import pytest

from apexflow import SelfImproveConfig, Store, admit_record, rank_slots, self_improve, snapshot
from apexflow.loop.snapshot import SlotEvidence, Snapshot
from tests.tuning.hills import config, domain, step_up


def evidence(**rows):
    """Each slot as (return, samples, demotions)."""
    return Snapshot(
        slots={
            slot: SlotEvidence(slot=slot, return_per_cost=rate, samples=samples, demoted=demoted)
            for slot, (rate, samples, demoted) in rows.items()
        }
    )


def test_the_snapshot_is_one_read_only_view_of_returns_statuses_leaders_and_counts(tmp_path):
    store = Store(tmp_path)
    (tick,) = self_improve(store, config(domains={"d": domain(exam=0.8)}), propose=step_up).ticks
    commits, seen = len(store.journal), snapshot(store)
    assert seen.slots["knob"].return_per_cost == pytest.approx(100 * 12.5 / tick.attempts[0].cost)
    assert (seen.slots["knob"].passed, seen.leaderboard["d"][0].attempt) == (1, "1/knob/d")
    assert (seen.ticks, seen.attempts, seen.adopted, len(store.journal)) == (1, 1, 1, commits)


def test_a_slot_pays_only_above_the_floor_with_enough_samples_and_no_demotion():
    rows = evidence(low=(0.4, 5, 0), few=(9, 1, 0), demoted=(9, 5, 1), pays=(1, 5, 0), best=(2, 5, 0))
    assert rank_slots(rows, k=5, explore=0) == ["best", "pays"]


def test_up_to_explore_places_go_to_slots_that_were_little_tried_or_never_archived():
    rows = evidence(pays=(9, 5, 0), few=(0, 1, 0))
    assert rank_slots(rows, ["pays", "unseen", "few"], explore=1) == ["unseen", "pays"]
    assert rank_slots(rows, ["pays", "unseen", "few"], explore=2) == ["unseen", "few"]


def test_a_tied_archive_moves_through_the_slots():
    tied = evidence(**dict.fromkeys("abc", (1, 5, 0)))
    assert [rank_slots(tied, k=1, rotation=tick) for tick in range(3)] == [["a"], ["b"], ["c"]]


def test_the_gate_composes_statuses_into_one_fail_closed_verdict_and_runs_nothing():
    ran = []
    assert admit_record({"exam": "passed"}, audit="passed").verdict == "pass"
    assert admit_record({"exam": "passed"}, chain=lambda: ran.append(1)).verdict == "flag"
    assert admit_record({"exam": "flagged"}, red_team="failed").verdict == "demote"
    assert (admit_record({"exam": None}).verdict, admit_record().examined, ran) == ("pass", False, [])


def test_min_exam_passed_keeps_certified_values(tmp_path):
    certified = config(domains={"d": domain(exam=0.8)}, min_exam="passed", ticks=2)
    assert self_improve(tmp_path, certified, propose=step_up).ticks[-1].numbers == {"knob": {"x": 0.5}}


def test_one_propose_evolves_both_search_slots_on_the_callers_problems(tmp_path):
    def offline(request):
        name = next(iter(request.value))
        return [{name: (request.value[name] + 0.8) / 2}]

    both = SelfImproveConfig(
        slots=["selection", "task_sampler"],
        specs={"selection": None, "task_sampler": {"failed": (0.2, 0.1, 0.9)}},
        domains={"gsm": domain()},
        ticks=1,
        top_k=2,
        config={"rounds": 1},
    )
    (tick,) = self_improve(tmp_path, both, propose=offline).ticks
    assert tick.numbers == {"selection": {"explore": 0.7, "order": 0.05}, "task_sampler": {"failed": 0.5}}
