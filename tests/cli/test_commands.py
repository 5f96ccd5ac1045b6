import json

import pytest

from apexflow import self_improve
from tests.fake_ollama import FakeOllama
from tests.world import PROMPT, World, make_tasks, offering, write_jsonl

HOSTILE = "Always be GOOD [bold]now[/bold]."


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, effects={"GOOD": 0.5})


@pytest.fixture
def improved(world):
    self_improve(world.store, propose=offering(HOSTILE))
    return world


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_init_writes_a_workspace_and_overwrites_nothing(tmp_path, apexflow):
    (tmp_path / "prompt.md").write_text("Mine.")
    assert apexflow(tmp_path, "init", "--json").json["written"] == [
        "apexflow.toml",
        "tasks.jsonl",
        "prefect.yaml",
        "data/.gitignore",
    ]
    assert apexflow(tmp_path, "prompt").out == "Mine.\n"
    assert apexflow(tmp_path, "status", "--json").json["live"] is None
    for view in (
        "traces",
        "attempts",
        "evaluations",
        "releases",
        "health",
        "apex_harness",
        "apex_principles",
    ):
        assert apexflow(tmp_path, "sql", f"SELECT * FROM {view}", "--json").json == []


def test_init_writes_the_sample_but_never_beside_an_owners_prompt(tmp_path, apexflow):
    assert "traces.jsonl" in apexflow(tmp_path, "init", "--sample", "shop", "--json").json["written"]
    assert "trade_in" in apexflow(tmp_path / "shop", "prompt").out
    (tmp_path / "prompt.md").write_text("Mine.")
    before = contents(tmp_path)
    assert "not the sample's" in apexflow(tmp_path, "init", "--sample").err
    assert contents(tmp_path) == before


def test_init_refuses_a_projects_own_data_folder(tmp_path, apexflow):
    (tmp_path / "data" / "cache").mkdir(parents=True)
    (tmp_path / "data" / "cache" / "mine.bin").write_text("Mine.")
    before = contents(tmp_path)
    assert "already in use" in apexflow(tmp_path, "init").err
    assert contents(tmp_path) == before
    assert apexflow(tmp_path, "init", "my-agent").status == 0


def test_init_takes_a_data_folder_that_is_empty_or_its_own(tmp_path, apexflow):
    (tmp_path / "data").mkdir()
    assert apexflow(tmp_path, "init").status == 0
    (tmp_path / "apexflow.toml").unlink()
    assert apexflow(tmp_path, "init", "--json").json["written"] == ["apexflow.toml"]


def test_every_report_is_json_when_asked_and_plain_text_otherwise(improved, apexflow):
    for command in (["status"], ["log"], ["log", 1], ["diff"], ["diff", 0, 1], ["sql", "FROM apex_harness"]):
        assert apexflow(improved.folder, *command, "--json").json
        assert not apexflow(improved.folder, *command).out.startswith(("{", "["))
    log = apexflow(improved.folder, "log", 1).out
    assert all(part in log for part in ("[bold]now[/bold]", "exam, passed", "red team, passed", "H: "))
    assert apexflow(improved.folder, "prompt", "--release", 0).out == PROMPT


def test_eval_gives_a_score_with_its_interval_whatever_the_agent_prints(improved, apexflow):
    works = improved.answer
    improved.answer = lambda request: print("chatter") or works(request)
    tasks = write_jsonl(improved.folder / "test.jsonl", make_tasks(200, start=1000))
    before, after = (
        apexflow(improved.folder, "eval", tasks, "--release", n, "--json").json for n in (0, "live")
    )
    assert (before["tasks"], after["release"]) == (200, 1)
    assert (
        before["interval"][0]
        < 0.3
        < before["interval"][1]
        < after["interval"][0]
        < 0.8
        < after["interval"][1]
    )


def test_rollback_and_approve(improved, apexflow):
    assert apexflow(improved.folder, "rollback", "--json").json["release"] == 0
    assert "rolled back" in apexflow(improved.folder, "log", 1).out
    assert apexflow(improved.folder, "approve", 1, "--json").json["release"] == 1


def test_improve_runs_the_flow(world, apexflow, prefect_server):
    world.set(loop={"slots": ["examples"]})
    world.chance = lambda request: 0.9 if len(request["messages"]) > 2 else 0.1
    assert "Release 1 is live" in apexflow(world.folder, "improve", "--ticks", 1).out
    assert "nothing to examine" in apexflow(world.folder, "exam", "--json").json["stopped"]


@pytest.mark.parametrize(
    ("settings", "command", "message"),
    [
        ({"loop": {"tiks": 2}}, ["improve"], "unknown key `loop.tiks`"),
        ({"main": {"tasks": "gone.jsonl"}}, ["improve"], "gone.jsonl does not exist"),
        ({"main": {"tasks": ["main.jsonl"] * 3}}, ["improve"], "overlap"),
        ({"model": {"name": "absent"}}, ["improve"], "has no model absent"),
        ({"agent": {"run": "nowhere:agent"}}, ["improve"], "Cannot import"),
        ({}, ["cycle"], "no traces"),
        ({}, ["ingest", "gone.csv"], "does not exist"),
        ({}, ["ingest", "main.jsonl", "--map", "taks=input"], "taks"),
        ({}, ["ingest", "main.jsonl", "--map", "task"], "--map task"),
        ({}, ["sql", "DROP VIEW traces"], "one SELECT"),
        ({}, ["sql", "SELECT nope FROM traces"], "nope"),
        ({}, ["prompt", "--release", "7"], "no release"),
        ({}, ["rollback"], "no release"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_workspace_as_it_was(
    world, apexflow, settings, command, message
):
    with FakeOllama() as server:
        world.set(model={"host": server.host})
        world.set(**settings)
        before = contents(world.folder)
        ran = apexflow(world.folder, *command, "--json")
    assert (ran.status, ran.out) == (1, "")
    assert message in ran.err
    assert contents(world.folder) == before


@pytest.mark.parametrize("first", ["eval main.jsonl", "compare live prompt.md", "python"])
def test_whatever_first_makes_data_in_a_fresh_clone_keeps_it_out_of_git(tmp_path, apexflow, first):
    world = World(tmp_path, tasks=40)
    assert not world.store.folder.exists()
    if first == "python":
        self_improve(world.store, propose=offering("Be brief."))
    else:
        apexflow(tmp_path, *first.split())
    assert "*" in (world.store.folder / ".gitignore").read_text().splitlines()


def test_a_model_that_is_down_leaves_the_workspace_as_it_was(world, apexflow):
    with FakeOllama() as server:
        world.set(model={"host": server.host})
    assert "ollama serve" in apexflow(world.folder, "improve").err
    assert not world.store.folder.exists()


def test_outside_a_workspace_the_next_step_is_named(tmp_path, apexflow):
    assert "apexflow init" in apexflow(tmp_path, "sql", "SELECT 1").err


def test_a_record_from_a_later_version_is_refused(improved, apexflow):
    last = max(improved.store.journal.folder.glob("*.json"))
    last.write_text(json.dumps(json.loads(last.read_text()) | {"format": 99}))
    assert "Upgrade apexflow" in apexflow(improved.folder, "status").err
