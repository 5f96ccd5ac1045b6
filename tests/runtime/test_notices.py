from apexflow import Store, self_improve
from apexflow.runtime.notices import conclusion, notices
from tests.world import World, offering, set_baseline


def test_each_baseline_after_the_first_is_told_without_naming_the_agent(tmp_path):
    store = Store(tmp_path)
    for prompt, agent in (("One.", "old"), ("Two.", "old"), ("Two.", "https://private.example")):
        set_baseline(store, prompt, agent)
    told = [notice for commit in store.journal for notice in notices(commit)]
    assert [(each.event, each.release) for each in told] == [("apexflow.release.live", n) for n in (1, 2)]
    assert "has changed" in told[1].message and "private" not in told[1].message


def told_of(store):
    return " ".join(notice.message for commit in store.journal for notice in notices(commit))


def test_a_harmful_edit_is_told_as_one(tmp_path):
    world = World(tmp_path, tasks=120, base=0.9, effects={"BAD": -0.9})
    self_improve(world.store, propose=offering())
    (world.folder / "prompt.md").write_text("Be BAD.")
    self_improve(world.store, propose=offering())
    assert "Release 1 holds your edit, which failed its test at -" in told_of(world.store)


def test_the_owner_is_told_when_all_that_was_learned_leaves_production(tmp_path):
    world = World(tmp_path, tasks=120, base=0, effects={"GOOD": 1})
    self_improve(world.store, propose=offering("Always be GOOD."))
    world.base, world.effects, before = 1, {"GOOD": -1}, world.store.state()
    world.set(agent={"version": "2"})
    report = self_improve(world.store, propose=offering())
    assert "Release 2 is live: what was learned does harm" in told_of(world.store)
    assert conclusion(report, before, world.store.state())[1].startswith("Release 2 is now live.")
