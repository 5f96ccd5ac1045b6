"""Which of production's runs a new release is compared with."""

import json

import pytest

from apexflow import load
from apexflow.core.stats.pairs import gain_of
from apexflow.releases.moves import exported
from apexflow.releases.watching import watch
from apexflow.store.inbox import drain
from tests.releases.shipping import ship, with_rule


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
