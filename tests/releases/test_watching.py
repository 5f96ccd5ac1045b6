"""Which of production's runs a new release is compared with."""

import json

import pytest

from apexflow import load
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


@pytest.mark.parametrize(("keys", "wanted"), [(1, 1), (8, 8)])
def test_the_turns_of_one_user_count_once(world, keys, wanted):
    ship(world.store, with_rule("New."), share=0.5)
    live = load(world.folder)
    users = [[n for n in range(99) if live.render("Hi", key=n)["release"] == side][:keys] for side in (1, 0)]
    for turn in range(9):
        for key in (key for both in zip(*users, strict=True) for key in both):
            live.record(live.render(f"Turn {turn} of {key}", key=key), "Yes.", outcome=1)
    assert wanted - 1 <= pairs(world.store) <= wanted
