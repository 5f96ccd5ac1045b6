"""What a newcomer reads first."""

import pytest

from apexflow import self_improve
from apexflow.core.records import Origin
from apexflow.releases.moves import approve, rollback
from apexflow.report.html.document import document
from apexflow.report.page import Bullets, Heading
from apexflow.report.releases import log_page
from apexflow.report.status import status_page
from apexflow.report.summary import summary_page
from apexflow.report.ticks import run_page, tick_page
from apexflow.runtime.notices import conclusion
from apexflow.store.journal import Journal
from tests.releases.shipping import ship, with_rule
from tests.world import World, offering

GOOD, DRAFT = "Always be GOOD.", "Always be brief."


@pytest.fixture
def world(tmp_path):
    """A cycle has staged release 1."""
    world = World(tmp_path, base=0.05, effects={"GOOD": 0.8}, tasks=120)
    self_improve(world.store, propose=offering())
    ship(world.store, with_rule(DRAFT), origin=Origin.CYCLE)
    return world


def test_it_opens_with_what_is_live_what_changed_how_sure_and_what_next(world, apexflow):
    live, sure, waiting, then = summary_page(world.store)
    assert live == Heading("Release 0 is live") and "your prompt alone" in sure
    assert "Release 1 is staged, and has taken no exam" in waiting and "`apexflow approve 1`" in then

    report = self_improve(world.store, propose=offering(GOOD))
    live, news, changed, changes, sure, then = run_page(world.store, report)[:6]
    assert live == Heading("Release 2 is live") and "made release 2" in news
    assert "from release 0" in changed and changes == Bullets([f"New rule: {GOOD}"])
    assert f"On {world.store.release(2).gain.tasks} tasks" in sure and "95% interval" in sure
    assert then.startswith("Next: Nothing waits")
    status = apexflow(world.folder, "status").out
    assert status.startswith("Release 2 is live") and "for 100 calls" not in status

    rollback(world.store)
    live, note, changed, changes = summary_page(world.store)[:4]
    assert live == Heading("Release 0 is live") and note.startswith("Release 2 is rolled back")
    assert changes == Bullets([f"Removed rule: {GOOD}"])


def test_approving_an_older_draft_warns_and_shows_the_difference_from_what_was_live(world, apexflow):
    self_improve(world.store, propose=offering(GOOD))
    ran, warning = apexflow(world.folder, "approve", 1), "it undoes 1 change that release 2 had"
    assert warning in ran.err and "`apexflow rollback` goes back to release 2" in ran.out
    assert "Nothing proves that it helps" in ran.out and f"Removed rule: {GOOD}" in ran.out
    assert Bullets([f"Removed rule: {GOOD}", f"New rule: {DRAFT}"]) in log_page(world.store, [1])
    state = world.store.state()
    assert warning in conclusion(state.live, state, state)[1]
    assert "What changed from release 2, which was live" in document(world.store)


def test_a_draft_that_was_built_on_a_release_since_rolled_back_says_so(world, apexflow):
    self_improve(world.store, propose=offering(GOOD))
    draft = ship(world.store, with_rule(GOOD), origin=Origin.CYCLE)
    rollback(world.store)
    warning = "it brings back changes of release 2, which was rolled back"
    assert warning in " ".join(apexflow(world.folder, "status").out.split())
    assert warning in " ".join(apexflow(world.folder, "approve", draft).err.split())


def test_approving_what_was_built_on_the_live_release_gives_no_warning(world):
    self_improve(world.store, propose=offering(GOOD))
    replacing = ship(world.store, with_rule(DRAFT), origin=Origin.CYCLE)
    assert approve(world.store, replacing).reason == ""


def test_a_proved_release_that_waits_comes_before_a_later_draft(world):
    self_improve(world.store, world.config(auto_release=False), propose=offering(GOOD))
    ship(world.store, with_rule("Never guess."), origin=Origin.CYCLE)
    *_, proved, draft, then = summary_page(world.store)
    assert "Release 2 passed the exam" in proved and "Release 3 is staged" in draft
    assert "`apexflow approve 2`" in then


def test_a_tick_that_released_nothing_is_not_said_to_pass(world):
    no_exam = world.config(domains={"main": (world.in_split("train"), world.in_split("validation"))})
    [tick] = self_improve(world.store, no_exam, propose=offering(GOOD)).ticks
    heading, explanation, *_, checks = tick_page(tick)
    assert tick.gate == "pass" and "nothing was released" in heading.text and "only once" in explanation
    assert checks.lines[0] == "exam, not taken: there are no exam tasks"


def test_after_the_owners_edit_the_proof_that_it_builds_on_is_still_named(world):
    self_improve(world.store, propose=offering(GOOD))
    (world.folder / "prompt.md").write_text("You answer briefly.")
    self_improve(world.store, propose=offering())
    page = document(world.store)
    assert "Release 3 is live" in page and "It builds on release 2, which passed the exam with +" in page
    assert "none is proved" not in page


@pytest.mark.parametrize("page", [status_page, summary_page, document])
def test_a_release_that_lands_while_a_page_is_made_is_left_for_the_next(tmp_path, monkeypatch, page):
    world, read = World(tmp_path), Journal.having
    ship(world.store, with_rule("One."))

    def read_then_release(journal, *events):
        found = read(journal, *events)
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "having", read)
            ship(world.store, with_rule(f"Rule {world.store.state().releases}."))
        return found

    monkeypatch.setattr(Journal, "having", read_then_release)
    assert "Release 1 is live" in str(page(world.store))
