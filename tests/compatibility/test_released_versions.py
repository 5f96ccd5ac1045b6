"""What each released version wrote, and what was written against it. `record.py` made the zips."""

import inspect
import json
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml

from apexflow import SelfImproveConfig, Spec, Store, load, self_improve
from apexflow.runtime import home
from tests.compatibility import program
from tests.compatibility.commands import COMMANDS
from tests.world import offering

ZIPS = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ZIPS, ids=lambda path: path.stem)
def old(request, tmp_path, monkeypatch):
    """Releases 1 (a rule) and 2 (examples), tuned numbers, a cycle's release 3 that was approved and rolled
    back, a trace in the inbox, and tick 4, cut off in its exam."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.unpack_archive(request.param, tmp_path / "workspace")
    return Store(tmp_path / "workspace")


@pytest.fixture
def expected(old):
    return json.loads((old.workspace / "expected.json").read_text())


def lost(old, new, path=""):
    """The keys of `old` that `new` lacks, or that hold another kind of value there. A null fits any."""
    if old is None or new is None:
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        inside = (
            lost(old[key], new[key], f"{path}.{key}") if key in new else [f"{path}.{key}"] for key in old
        )
        return [each for found in inside for each in found]
    if isinstance(old, list) and isinstance(new, list):
        return [each for pair in zip(old[:1], new, strict=False) for each in lost(*pair, f"{path}[]")]
    return [] if type(old) is type(new) or {type(old), type(new)} == {int, float} else [path]


def test_a_lost_key_or_a_changed_kind_would_be_noticed():
    old = {"ticks": [{"rings": [], "cost": 1, "live": 1, "gate": None}]}
    new = {"ticks": [{"checks": [], "cost": 1.5, "live": "1", "gate": "pass"}]}
    assert lost(old, new) == [".ticks[].rings", ".ticks[].live"]


def test_production_is_served_as_it_was(old, expected, apexflow):
    for source in (old.workspace, old.workspace / "old-release.json"):
        assert load(source).render("Where is my bell?").items() >= expected["request"].items()
    assert [apexflow(old.workspace, "prompt", "--release", n).out for n in range(4)] == expected["prompts"]


def test_every_view_holds_the_rows_that_it_held(old, expected, apexflow):
    for view, rows in expected["views"].items():
        found = apexflow(old.workspace, "sql", f"SELECT {quoted(rows[0])} FROM {view}", "--json").json
        assert sorted(found, key=json.dumps) == sorted(rows, key=json.dumps), view
    assert old.first_altered() is None


def quoted(columns):
    return ", ".join(f'"{column}"' for column in columns)


def test_the_tick_that_was_cut_off_is_finished_with_no_new_look_and_no_call_twice(old):
    look, log = old.state().last_look, old.workspace / "calls.log"
    before = log.read_text().splitlines()
    assert (look.tick, look.status) == (4, None)
    report = self_improve(old, propose=offering())
    assert (report.releases, report.live) == ([4], 4)
    finished = old.state().last_look or next(each.look for each in old.events() if each.look)
    assert (finished.k, finished.seed, finished.status) == (look.k, look.seed, "passed")
    profile = old.profile(old.release(4).profile)
    assert [entry.text for entry in profile.rules] == ["Always be GOOD.", "Always be BETTER."]
    assert profile.examples == old.profile(old.release(2).profile).examples
    after = log.read_text().splitlines()[len(before) :]
    assert after and not set(before) & set(after)
    assert old.first_altered() is None


def test_tuned_numbers_go_on_from_where_they_were(old):
    self_improve(old, propose=offering())
    spec = Spec({"passages": (2, 1, 20)}, whole=["passages"], propose=program.one_more)
    splits = [program.problems(split) for split in ("train", "validation", "exam")]
    config = SelfImproveConfig(specs={"retrieval": spec}, domains={"manuals": splits}, rounds=1)
    assert self_improve(old, config).ticks[0].numbers == {"retrieval": {"passages": 4}}


def test_every_command_goes_on_and_writes_the_keys_that_it_wrote(
    old, expected, apexflow, writer, prefect_server, monkeypatch
):
    monkeypatch.setenv("OLLAMA_HOST", writer.host)
    monkeypatch.setattr(home, "HISTORY_DAYS", 0)  # Whatever today is, its artifacts are due for renewal.
    written = {each: apexflow(old.workspace, *each.split(), "--json").json for each in COMMANDS}
    assert lost(expected["commands"], written) == []
    assert written["improve --ticks 1"]["releases"] == [4] and old.release("live").number == 4


def test_its_prefect_yaml_still_names_flows_that_take_its_parameters(old):
    deployments = yaml.safe_load((old.workspace / "prefect.yaml").read_text())["deployments"]
    taken = {
        (flow := resolve_name(each["entrypoint"])).name: set(inspect.signature(flow.fn).parameters)
        for each in deployments
    }
    released = {
        "ingest": {"paths", "mapping", "format"}, "cycle": {"method"}, "tick": {"only_if_new"},
        "improve": {"ticks", "only_if_new"}, "recursive": {"outer_rounds", "ticks"}, "exam": {"only_if_new"},
        "approve": {"release"}, "rollback": {"release"}, "artifacts": {"ticks"},
    }  # fmt: skip
    assert [name for name in released if not taken[name] >= {"workspace", *released[name]}] == []


def test_a_program_that_was_written_against_it_still_runs(expected, tmp_path):
    assert lost(expected["program"], program.main(tmp_path)) == []
