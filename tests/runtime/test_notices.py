from apexflow import Store
from apexflow.runtime.notices import notices
from tests.world import set_baseline


def test_each_baseline_after_the_first_is_told_without_naming_the_agent(tmp_path):
    store = Store(tmp_path)
    for prompt, agent in (("One.", "old"), ("Two.", "old"), ("Two.", "https://private.example")):
        set_baseline(store, prompt, agent)
    told = [notice for commit in store.journal for notice in notices(commit)]
    assert [(each.event, each.release) for each in told] == [("apexflow.release.live", n) for n in (1, 2)]
    assert "has changed" in told[1].message and "private" not in told[1].message
