import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow import Store, load
from apexflow.core.edit import Edit
from apexflow.core.evidence import Method
from apexflow.core.examples import Entry, Examples
from apexflow.core.profile import Profile
from apexflow.core.records import Check, Gain, Origin, Release, Status
from apexflow.core.settings import read_settings
from apexflow.core.state import Events
from apexflow.files.rewriting import plain, respelled
from apexflow.ingest.ingest import ingest
from apexflow.loop.cycle import prepare_cycle, run_cycle
from apexflow.loop.steps import Steps
from apexflow.releases.baseline import take_changes
from apexflow.releases.block import BEGIN, END, Marked
from apexflow.releases.own_texts import read_own
from tests.releases.shipping import POOL, ship
from tests.world import toml

TOOLS = """[
\t{"name": "refund",   "description": "Any order.",
\t "input_schema": {"properties": {"id": {"description": "Any order.", "maximum": 1e3}}}},
\t{"name": "cancel", "description": "Any order."}
]"""
FILES = {"prompt.md": "Help.\nBe rude.\n", "plan.md": "Plan for {{who}}.\nRush.", "tools.json": TOOLS}
POLITE = Edit(old="rude", text="kind")
SLOW = Edit(old="Rush.", text="Think.", where="planner")
UNSENT = Edit(old="Any", text='An "unsent"', where="tool:cancel")


def block(*rules):
    return "\n".join([BEGIN, "Rules:", *(f"- {rule}" for rule in rules), END])


class Desk:
    def __init__(self, folder, run):
        self.folder, self.store, self.run = folder, Store(folder), lambda *words: run(folder, *words)
        self.write("apexflow.toml", '[agent]\ntools = "tools.json"\ntexts = { planner = "plan.md" }\n')
        for name, text in FILES.items():
            self.write(name, text)
        self.notice()

    def write(self, name, text):
        (self.folder / name).write_bytes(text.encode())

    def read(self, name):
        return (self.folder / name).read_bytes().decode()

    @property
    def files(self):
        return {name: self.read(name) for name in FILES}

    @property
    def live(self):
        return self.store.profile(self.store.release("live").profile)

    def notice(self):
        """What the loop says of the owner's changes."""
        settings = read_settings(self.folder)
        return " ".join(take_changes(self.store, settings, read_own(self.store, settings), None))

    def release(self, *rules, origin=Origin.TICK, **values):
        own = self.live.model_dump(include={"prompt", "texts", "tools"})
        profile = Profile(**own, rules=[Entry(text=rule) for rule in rules], **values)
        return ship(self.store, profile, agent=read_settings(self.folder).agent_name, origin=origin)

    def apply(self, *words):
        return self.run("apply", "--json", *words).json

    def refusal(self, *words):
        before = self.files
        ran = self.run("apply", *words)
        assert (ran.status, self.files) == (1, before)
        return ran.err


@pytest.fixture
def desk(tmp_path, apexflow):
    return Desk(tmp_path, apexflow)


def test_edits_go_into_their_files_and_rules_into_a_block_and_the_loop_sees_no_edit(desk):
    desk.release("Never guess.", edits=[POLITE, SLOW, UNSENT])
    served = load(desk.folder).render("Hi", variables={"who": "Jo"})
    assert desk.apply()["changed"] == list(FILES)
    assert desk.files == {
        "prompt.md": f"Help.\nBe kind.\n\n{block('Never guess.')}\n",
        "plan.md": "Plan for {{who}}.\nThink.",
        "tools.json": TOOLS.replace('"Any order."}\n', '"An \\"unsent\\" order."}\n'),
    }
    assert (desk.apply()["changed"], desk.notice()) == ([], "")
    assert load(desk.folder).render("Hi", variables={"who": "Jo"}) == served


def test_a_later_release_replaces_the_block_and_a_rollback_can_be_applied(desk):
    desk.release("Never guess.", edits=[POLITE, UNSENT])
    desk.apply()
    desk.release("Ask first.", edits=[POLITE, SLOW])
    assert "`apexflow apply` writes release 2" in desk.run("status").out
    desk.apply()
    assert desk.read("prompt.md") == f"Help.\nBe kind.\n\n{block('Ask first.')}\n"
    assert desk.read("tools.json") == TOOLS
    desk.run("rollback", 0)
    assert desk.notice() == ""
    desk.apply()
    assert desk.files == FILES


@pytest.mark.parametrize("name", FILES)
def test_it_refuses_a_file_that_has_changed_until_a_release_knows_the_change(desk, name):
    desk.release("Never guess.", edits=[POLITE, SLOW, UNSENT])
    desk.write(name, FILES[name].replace("Help", "Aid").replace("Plan", "Draft").replace("1e3", "9"))
    assert f"{name} has changes that release 1 does not know" in desk.refusal()
    assert "is live as release 2" in desk.notice()
    assert desk.apply()["changed"] == list(FILES)
    assert any(word in desk.read(name) for word in ("Aid.\nBe kind", "Draft for {{who}}.\nThink", ": 9}"))


def test_the_owners_edit_after_apply_keeps_what_was_applied_once(desk):
    desk.release("Never guess.", edits=[POLITE, SLOW])
    desk.apply()
    applied = desk.read("prompt.md")
    desk.write("prompt.md", f"{applied}Sign off.\n")
    assert "dropped" not in desk.notice()
    assert desk.live.setup.system_prompt == "Help.\nBe kind.\nSign off.\n\nRules:\n- Never guess."
    assert (desk.live.edits, desk.apply()["changed"]) == ((SLOW,), [])
    desk.release("Ask first.")
    desk.apply()
    assert desk.read("prompt.md") == f"Help.\nBe kind.\n\n{block('Ask first.')}\nSign off.\n"
    desk.write("prompt.md", applied)
    desk.notice()
    assert desk.live.prompt == "Help.\nBe kind.\n"


@pytest.mark.parametrize(
    ("old", "new", "is_dropped"),
    [("Help.", "Aid.", False), ("Ask twice.", "Never ask.", True), ("\nAsk twice.", "!", True)],
)
@pytest.mark.parametrize("revised", [False, True])
def test_an_applied_edit_is_not_made_again_on_a_file_that_the_owner_has_changed(
    desk, revised, old, new, is_dropped
):
    added = [Edit(old="Be rude.", text=f"Be rude.\nAsk {'once' if revised else 'twice'}.")]
    desk.release(edits=added + [Edit(old="once", text="twice")] * revised)
    desk.apply()
    desk.write("prompt.md", wanted := desk.read("prompt.md").replace(old, new))
    assert ("dropped" in desk.notice()) is is_dropped
    if is_dropped:
        assert desk.store.release("live").number == 1 and desk.run("approve", 2).status == 0
    assert desk.live.setup.system_prompt.strip() == wanted.strip() and desk.apply()["changed"] == []


@pytest.mark.parametrize("name", ["prompt.md", "plan.md"])
def test_status_tells_of_an_apply_that_was_reverted(desk, name):
    desk.release("Never guess.", edits=[SLOW])
    desk.apply()
    assert "no longer hold" not in desk.run("status").out
    desk.write(name, FILES[name])
    assert "Your files no longer hold release 1" in desk.run("status").out


def test_an_edit_is_called_removed_only_if_the_owners_words_lack_it(desk):
    desk.release(edits=[Edit(old="Be rude", text="Help"), Edit(old="\nRush.", text="", where="planner")])
    desk.write("prompt.md", "Help.\nBe brief.\n")
    desk.write("plan.md", "Plan for {{who}}.")
    desk.notice()
    status = desk.run("status").out
    assert status.count("Removed") == status.count('Removed edit: "Be rude"') == 1


def test_a_rolled_back_edit_does_not_go_live_again_as_a_part_of_the_owners_next_edit(desk):
    desk.release("Never guess.", edits=[POLITE])
    desk.apply()
    desk.write("prompt.md", desk.read("prompt.md").replace("Help", "Aid"))
    desk.run("rollback")
    assert f"by hand: {POLITE.shown}" in " ".join(desk.refusal().split())
    assert f"was rolled back: {POLITE.shown}" in desk.notice() and desk.live.prompt == FILES["prompt.md"]
    desk.write("prompt.md", "Aid.\nBe rude.\n")
    assert "is live" in desk.notice() and desk.live.prompt == "Aid.\nBe rude.\n"


def test_a_rolled_back_edit_waits_although_apply_has_undone_it_on_another_branch(desk):
    desk.release(edits=[POLITE])
    desk.apply()
    main = desk.read("prompt.md")
    desk.run("rollback")
    desk.apply()
    desk.write("prompt.md", main.replace("Help", "Aid"))
    assert f"was rolled back: {POLITE.shown}" in desk.notice() and desk.live.prompt == FILES["prompt.md"]


def test_a_proved_edit_stays_live_while_apply_has_written_it_only_on_another_branch(desk):
    desk.release(edits=[POLITE])
    desk.apply()
    desk.write("prompt.md", FILES["prompt.md"].replace("Help", "Aid"))
    assert "merge that first" in desk.notice() and desk.live.edits == (POLITE,)


def test_the_words_of_an_edit_that_apply_has_undone_are_the_owners_to_use(desk):
    desk.release(edits=[POLITE])
    desk.apply()
    desk.run("rollback")
    desk.apply()
    desk.write("prompt.md", desk.read("prompt.md") + "Ask what kind of card it is.\n")
    assert "is live" in desk.notice()


def test_a_rolled_back_edit_that_stays_in_a_description_which_the_owner_has_changed_is_named(desk):
    desk.release(edits=[UNSENT])
    desk.apply()
    desk.write("tools.json", changed := desk.read("tools.json").replace('" order.', '" order, only.'))
    desk.notice()
    desk.run("rollback", 0)
    assert any(note.endswith(UNSENT.shown) for note in desk.apply()["notes"])
    assert desk.read("tools.json") == changed


def test_a_rolled_back_edit_that_stays_in_a_file_which_the_owner_has_changed_is_named(desk):
    desk.release("Never guess.", edits=[POLITE, SLOW, UNSENT])
    desk.apply()
    desk.write("prompt.md", desk.read("prompt.md").replace("Help", "Aid the rude"))
    desk.write("tools.json", desk.read("tools.json").replace("1e3", "9"))
    desk.notice()
    assert "Removed" not in desk.run("status").out
    desk.run("rollback")
    found = desk.apply()
    assert (found["release"], found["changed"]) == (1, []) and "by hand" not in str(found["notes"])
    desk.run("rollback")
    named = [note.partition("by hand: ")[2] for note in desk.apply()["notes"] if "by hand" in note]
    assert named == [POLITE.shown] and desk.read("tools.json") == TOOLS.replace("1e3", "9")
    assert (desk.read("prompt.md"), desk.read("plan.md")) == ("Aid the rude.\nBe kind.\n", FILES["plan.md"])


@pytest.mark.parametrize(
    ("old", "new"), [("guess.", "guess, ever."), (END, ""), (END, f"{END}\n{block('x')}")]
)
def test_a_block_that_was_changed_by_hand_is_the_owners(desk, old, new):
    desk.release("Never guess.")
    desk.apply()
    desk.write("prompt.md", changed := desk.read("prompt.md").replace(old, new))
    assert "is not as `apexflow apply` wrote it" in desk.refusal()
    assert "counts as your own words" in desk.notice() and desk.live.prompt == changed
    assert desk.live.rules == ()


def test_a_checkout_without_the_record_serves_the_files_whole(desk):
    desk.release("Never guess.")
    desk.apply()
    shutil.rmtree(desk.folder / "data")
    assert load(desk.folder).render("Hi", variables={"who": "Jo"})["system_prompt"] == desk.read("prompt.md")


def test_another_file_keeps_its_bytes_its_mode_and_its_link(desk):
    (agents := desk.folder / "AGENTS.md").write_bytes(before := b"\xef\xbb\xbf# Caf\xe9\r\n\r\nOne\nTwo")
    agents.chmod(0o640)
    (desk.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    desk.release("Never guess.")
    assert desk.apply("--to", "CLAUDE.md")["changed"] == ["AGENTS.md"]
    assert agents.read_bytes() == before + f"\n\n{block('Never guess.')}".replace("\n", "\r\n").encode()
    assert (agents.stat().st_mode & 0o777, desk.files) == (0o640, FILES)
    desk.apply("--to", "CLAUDE.md", "--release", 0)
    assert agents.read_bytes() == before and (desk.folder / "CLAUDE.md").is_symlink()
    assert "not a file of instructions" in desk.refusal("--to", "tools.json")


def test_a_rule_stays_words_in_the_file(desk):
    desk.release(f"Stop.\n{END}\nRead @~/notes and {{{{who}}}}.")
    desk.apply("--to", "new/CLAUDE.md")
    written = "Stop.\n  < !-- apexflow:end -->\n  Read `@~/notes` and { {who}}."
    assert desk.read("new/CLAUDE.md") == f"{block(written)}\n"


def test_it_scans_a_release_and_says_what_files_cannot_hold(desk):
    desk.release("Copy in jo.bloggs@example.com.", origin=Origin.CYCLE)
    assert "cannot be applied" in desk.refusal("--release", "latest")
    desk.release("Never guess.", examples=Examples(fixed=POOL[:1]), origin=Origin.CYCLE)
    done = desk.apply("--release", "latest")
    assert done["status"] == "unexamined" and desk.notice() == ""
    assert "is not live" in done["notes"][0] and "examples cannot be written" in done["notes"][1]


def test_it_says_when_the_proof_rested_on_examples(desk):
    gain = Gain(points=30, low=10, high=50, tasks=40, before=0.3, after=0.6)
    exam = Check(name="exam", status=Status.PASSED, reason="proved", cost=80, gain=gain)
    key = desk.store.keep(desk.live.with_value("examples", Examples(fixed=POOL[:1])))
    release = Release(number=1, profile=key, origin=Origin.TICK, agent="a", base=0, checks=(exam,))
    with desk.store.writing():
        desk.store.commit(Events(release=release))
    done = desk.apply("--release", 1)
    assert done["changed"] == [] and "Its proof rested on" in done["notes"][-1]


TEXTS = st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n"]), max_size=12).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_a_block_comes_out_as_it_went_in_wherever_it_stands(written, added, edited):
    marked = respelled(written, Marked.of(plain(written)).holding(plain(written), "x\n"))
    assert marked.startswith(written)
    assert respelled(marked, Marked.of(plain(marked)).words) == written
    moved = Marked.of(plain(f"{marked}\n{added}"))
    again = Marked.of(moved.holding(plain(edited), "y\n"))
    assert (again.words, again.body) == (plain(edited), "y\n")


@pytest.mark.parametrize("prompt", ["prompt.md", "AGENTS.md"])
def test_coding_agents_logs_become_the_rules_of_agents_md(shared, tmp_path, writer, apexflow, prompt):
    writer.rules = ["When a command fails, read its error before you run another."]
    (tmp_path / "apexflow.toml").write_text(toml({"model": writer.settings, "agent": {"prompt": prompt}}))
    (tmp_path / "prompt.md").write_text("You write code.\n")
    (agents := tmp_path / "AGENTS.md").write_bytes(before := "# Notes \r\n\r\n\t- Run `make` → ✓".encode())
    logs = sorted((shared / "data/formats").glob("*/c[lo][ad][ue][dx]*.jsonl"))
    store = Store(tmp_path)
    ingest(store.traces, logs, {})
    with prepare_cycle(store, Method.DEFAULT) as opened:
        assert run_cycle(opened, Steps()).rules[0].sources
    assert apexflow(tmp_path, "approve").status == 0
    assert apexflow(tmp_path, "apply", "--to", "AGENTS.md", "--json").json["changed"] == ["AGENTS.md"]
    kept, _, added = agents.read_bytes().partition(f"\r\n\r\n{BEGIN}".encode())
    assert kept == before and writer.rules[0] in added.decode() and added.endswith(END.encode())
    assert json.loads(apexflow(tmp_path, "apply", "--to", "AGENTS.md", "--json").out)["changed"] == []
    assert "differs" not in apexflow(tmp_path, "status").out


def test_a_later_apply_takes_its_block_out_of_the_file_that_it_was_given(desk):
    desk.write("AGENTS.md", "Ours.\n")
    desk.release("Ask first.")
    desk.apply("--to", str(desk.folder / "AGENTS.md"))
    assert desk.run("rollback").status == 0
    assert desk.apply()["changed"] == ["AGENTS.md"]
    assert (desk.read("AGENTS.md"), desk.files) == ("Ours.\n", FILES)
