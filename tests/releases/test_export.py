import json
import shutil

import pytest

from apexflow.core.errors import InputError
from apexflow.core.records import Origin
from apexflow.releases.client import load
from tests.releases.shipping import BUILT_IN, BY_ANSWER, INPUTS, RICH, ship, with_rule
from tests.world import PROMPT, World, set_baseline

VERSION_1 = {
    "format": "apexflow.release",
    "version": 1,
    "release": 4,
    "system_prompt": "Route.",
    "examples": {"fixed": [{"input": "a", "output": "b", "source": {"trace": "t", "input_hash": "h"}}]},
    "cases": {},
    "topology": {"stages": [["code"]], "loops": [], "contracts": {}},
    "output_schemas": {},
    "quoted_domains": [],
    "default_domain": None,
}


def test_an_exported_file_renders_as_the_workspace_does_trial_included(world, apexflow, tmp_path):
    ship(world.store, RICH, share=0.5, agent=BUILT_IN)
    path = tmp_path / "deployed" / "release.json"
    assert apexflow(world.folder, "export", path, "--json").json == {
        "path": str(path),
        "release": 1,
        "status": "passed",
    }
    expected = list(map(load(world.folder).render, INPUTS))
    shutil.rmtree(world.folder)
    live = load(path)
    assert list(map(live.render, INPUTS)) == expected
    assert {request["release"] for request in expected} == {0, 1}
    assert live.record(expected[0], "an answer")
    assert list((path.parent / "inbox").glob("*.jsonl"))


def test_a_replaced_file_is_picked_up_and_a_broken_one_is_not(world, apexflow):
    assert "release 0 (baseline)" in apexflow(world.folder, "export").out
    live = load(path := world.folder / "release.json")
    assert live.render("hi")["system_prompt"] == PROMPT
    ship(world.store, with_rule("One."), share=0.01)
    apexflow(world.folder, "export", "--release", "1")
    assert {live.render(text)["release"] for text in INPUTS} == {1}
    path.write_text(path.read_text()[:100])
    assert live.render("hi")["release"] == 1


def test_a_file_of_version_1_is_read_whatever_keys_were_added(tmp_path):
    (path := tmp_path / "release.json").write_text(json.dumps(VERSION_1 | {"added_later": 1}))
    assert [turn["content"] for turn in load(path).render("c")["messages"]] == ["Route.", "a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(VERSION_1 | {"version": 4}), "Upgrade apexflow"),
        (json.dumps(VERSION_1 | {"format": "other"}), "not an exported release"),
        ("[]", "not an exported release"),
        ("[agent]", "not an exported release"),
        (None, "No such file"),
    ],
)
def test_another_file_is_refused(tmp_path, text, cause):
    if text:
        (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "file")


@pytest.mark.parametrize("command", ["export", "report"])
@pytest.mark.parametrize("path", ["main.jsonl", "."])
def test_none_of_the_owners_files_is_overwritten(world, apexflow, command, path):
    before = (world.folder / "main.jsonl").read_text()
    ran = apexflow(world.folder, command, path)
    assert (ran.status, "exists, and is not" in ran.err) == (1, True)
    assert (world.folder / "main.jsonl").read_text() == before


def test_what_a_cycle_staged_is_scanned_on_its_way_out(world, apexflow):
    ship(world.store, with_rule("Always write to jo@example.com."), origin=Origin.CYCLE)
    ran = apexflow(world.folder, "export", "--release", "latest")
    assert (ran.status, "personal detail" in ran.err) == (1, True)
    assert not (world.folder / "release.json").exists()
    ship(world.store, with_rule("Always be brief."), origin=Origin.CYCLE)
    assert "release 2 (unexamined)" in apexflow(world.folder, "export", "--release", "latest").out


def test_a_file_has_the_lowest_version_that_holds_its_releases(world, apexflow):
    def exported():
        apexflow(world.folder, "export")
        text = (world.folder / "release.json").read_text()
        return json.loads(text)["version"], "by_answer" in text or "tool_" in text

    ship(world.store, RICH)
    assert exported() == (1, False)
    ship(world.store, BY_ANSWER)
    assert exported() == (2, True)
    ship(world.store, RICH, share=0.5)
    assert exported() == (2, True)


def test_it_needs_no_settings_but_warns_of_readers_that_they_call_too_old(tmp_path, apexflow):
    world = World(tmp_path, tasks=10)
    set_baseline(world.store, "Help.")
    ship(world.store, world.live.with_value("model", "big"))
    world.set(production={"format": 1})
    assert "readers of `format = 1`" in " ".join(apexflow(tmp_path, "export").out.split())
    (tmp_path / "apexflow.toml").write_text("broken = =")
    assert apexflow(tmp_path, "export").status == 0
