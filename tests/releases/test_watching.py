"""Which of production's runs a new release is compared with."""

import json

import pytest

from apexflow import load
from apexflow.core.stats.pairs import gain_of
from apexflow.loop.intake import take_in
from apexflow.releases.history import histories
from apexflow.releases.moves import approve, exported, rollback
from apexflow.releases.watching import watch
from apexflow.report.summary import summarise
from apexflow.store.inbox import drain
from tests.releases.shipping import ship, with_rule
from tests.world import write_jsonl


def pairs(store):
    drain(store)
    return len(watch(store, store.state().live, 1000)[1].pairs)


@pytest.mark.parametrize("from_export", [False, True])
@pytest.mark.parametrize("share", [1, 0.5])
def test_a_request_that_was_kept_from_before_a_release_is_not_compared_with_it(world, share, from_export):
    ship(world.store, with_rule("Old."))
    kept = [json.dumps(load(world.folder).render(f"Earlier {n}", key=n)) for n in range(30)]
    new = ship(world.store, with_rule("New."), share=share)
    (file := world.folder / "release.json").write_text(exported(world.store, "live").model_dump_json())
    live = load(file if from_export else world.folder, inbox=world.store.folder / "inbox")
    requests = (live.render(f"Later {n}", key=n) for n in range(100, 200))
    for old, request in zip(kept, (each for each in requests if each["release"] == new), strict=False):
        live.record(request, "Sorry.", outcome=0)
        live.record(json.loads(old), "Done.", outcome=1)
    assert pairs(world.store) == 0


def test_a_process_on_an_older_export_records_a_later_release_at_its_own_time(world):
    ship(world.store, with_rule("Old."))
    (file := world.folder / "release.json").write_text(exported(world.store, "live").model_dump_json())
    ship(world.store, with_rule("New."), share=0.5)
    live, behind = load(world.folder), load(file, inbox=world.store.folder / "inbox")
    for n in range(60):
        behind.record(live.render(f"Request {n}"), "Done.", outcome=1)
    assert pairs(world.store) > 15


def test_the_turns_of_one_chat_count_once_with_their_mean(world):
    ship(world.store, with_rule("New."), share=0.5)
    live = load(world.folder)
    keys = [next(n for n in range(99) if live.render("Hi", key=n)["release"] == side) for side in (1, 0)]
    for number in range(6):
        for key in keys:
            chat = [{"role": "user", "content": f"Chat {number} of {key}"}]
            for turn in range(4):
                request = live.render(chat, key=key)
                live.record(request, "Yes.", outcome=int(not (turn and request["release"])))
                chat += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "And?"}]
    drain(world.store)
    gain = gain_of(watch(world.store, world.store.state().live, 1000)[1].pairs)
    assert (gain.tasks, gain.points) == (5, -75)


def test_a_release_that_fails_the_commonest_request_is_worse(world):
    ship(world.store, with_rule("New."), share=0.5)
    live = load(world.folder)
    for key in range(200):
        request = live.render("Where is my order?" if key % 3 else f"Request {key}", key=key)
        live.record(request, "Yes.", outcome=int(not (key % 3 and request["release"])))
    drain(world.store)
    assert watch(world.store, world.store.state().live, 1000)[1].worse


def serve(world, keys, outcome_of):
    """Gives the ids of the runs that were recorded with no outcome."""
    live = load(world.folder)
    requests = [live.render(f"Request {key}", key=key) for key in keys]
    ids = [
        live.record(each, "Yes.", outcome=outcome_of(each["release"], n)) for n, each in enumerate(requests)
    ]
    take_in(world.store, [], {})
    return [ids[n] for n, each in enumerate(requests) if outcome_of(each["release"], n) is None]


def status(world):
    return " ".join(summarise(world.store, histories(world.store)).notes)


def test_a_release_whose_failures_are_reported_late_does_not_take_all_of_the_traffic(world):
    world.set(production={"share": 0.5, "traces": 30})
    ship(world.store, with_rule("New."), share=0.5)
    assert "No run of the trial" in status(world)
    awaited = serve(world, range(300), lambda release, n: None if release and n % 3 else 1)
    assert world.store.state().live.trial
    assert "on 30 pairs of runs. It waits for the outcomes" in status(world)
    late = write_jsonl(world.folder / "late.jsonl", [{"id": each, "outcome": 0} for each in awaited])
    take_in(world.store, [late], {})
    assert world.store.state().live.release == 0


def test_an_outcome_that_never_comes_holds_a_trial_up_only_for_wait_hours(world):
    world.set(production={"share": 0.5, "traces": 30, "wait_hours": 0})
    ship(world.store, with_rule("New."), share=0.5)
    serve(world, range(300), lambda _, n: None if n % 3 else 1)
    assert (world.store.state().live.release, world.store.state().live.trial) == (1, None)
    assert "it was not shown to be worse than release 0 in production" in status(world)


@pytest.mark.parametrize("first", [0, 1])
def test_a_release_that_is_approved_again_is_judged_on_its_new_runs_alone(world, first):
    world.set(production={"share": 0.5, "traces": 30})
    ship(world.store, with_rule("New."), share=0.5)
    serve(world, range(100), lambda release, _: first if release else 1)
    assert world.store.state().live.release == first
    if first:
        rollback(world.store)
    approve(world.store, 1, 0.5)
    serve(world, range(100, 200), lambda release, _: 1 - first if release else 1)
    assert (world.store.state().live.release, world.store.state().live.trial) == (1 - first, None)


def test_a_run_that_is_both_recorded_and_logged_counts_once(world):
    ship(world.store, with_rule("New."), share=0.5)
    serve(world, range(100), lambda *_: 1)
    before, runs = (
        pairs(world.store),
        world.rows("SELECT task, release, timestamp::VARCHAR AS time FROM traces"),
    )
    rows = (run | {"outcome": 1, "user": run["task"].split()[1]} for run in runs)
    mapping = {"group": "user", "timestamp": "time"}
    assert take_in(world.store, [write_jsonl(world.folder / "log.jsonl", rows)], mapping).added == 100
    assert pairs(world.store) == before > 30


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_rollback_passes_over_a_release_that_never_ended_its_trial(world, is_approved):
    for rule in ("One.", "Two."):
        ship(world.store, with_rule(rule), share=0.1)
    if is_approved:
        approve(world.store, 2)
    assert rollback(world.store).release == 0
