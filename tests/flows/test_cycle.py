import json
from importlib.resources import files

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter

from apexflow import Store
from apexflow.core.errors import InputError
from apexflow.flows.cycle import cycle
from apexflow.flows.tick import improve
from apexflow.loop.intake import take_in
from tests.world import PROMPT, World, toml, write_jsonl

RULES = ["Always be GOOD.", "Never guess a queue from one keyword.", "Always read the message to its end."]
PRINCIPLES = [
    "When a parcel is late, treat tracking as the main request.",
    "When money was taken twice, choose the payments team.",
    "Always prefer the workshop for faults that appear after riding.",
    "When someone cannot sign in, think of their profile settings.",
    "Always treat valuing an old bicycle as a sale to us.",
    "When sizes are compared before buying, offer advice on products.",
]


@pytest.fixture
def store(tmp_path, writer):
    """Logs and no tasks."""
    folder = tmp_path / "Bike Shop"
    folder.mkdir()
    (folder / "apexflow.toml").write_text(toml({"model": writer.settings}))
    (folder / "prompt.md").write_text(PROMPT)
    take_in(Store(folder), [files("apexflow") / "data" / "traces.jsonl"], {})
    writer.rules, writer.principles = RULES, PRINCIPLES
    return Store(folder)


def versions(key):
    with get_client(sync_client=True) as client:
        return client.read_artifacts(artifact_filter=ArtifactFilter(key={"any_": [key]}))


def test_a_cycle_stages_rules_principles_and_a_graph_and_puts_nothing_live(store):
    report = cycle(str(store.workspace))
    assert (report.traces, report.failures, report.health) == (96, 34, 0.97)
    assert store.sql("SELECT number, status, live FROM releases").to_numpy().tolist() == [
        [0, "baseline", True],
        [1, "unexamined", False],
    ]
    prompt = store.profile(store.release(1).profile).setup.system_prompt
    assert prompt.startswith(PROMPT)
    assert all(text in prompt for text in RULES + PRINCIPLES)
    cited = store.sql("SELECT outcome FROM traces WHERE id IN (SELECT traces[1] FROM apex_harness)")
    assert set(cited["outcome"]) == {0}


def test_a_second_cycle_pays_for_nothing_and_adds_a_version_of_each_artifact(store, writer):
    first, calls, before = (
        cycle(str(store.workspace)),
        len(writer.requests),
        len(versions("bike-shop-health")),
    )
    assert cycle(str(store.workspace)) == first
    assert len(writer.requests) == calls
    assert len(versions("bike-shop-health")) == len(versions("bike-shop-archive")) == before + 1
    assert "not measured" in versions("bike-shop-health")[0].data


def test_the_papers_method_makes_at_most_four_calls(store, writer):
    assert cycle(str(store.workspace), "paper").health == 0.97
    assert len(writer.requests) == 2
    (store.workspace / "prompt.md").write_text("Another prompt.")
    (store.workspace / "apexflow.toml").write_text(toml({"model": writer.settings, "loop": {"seed": 1}}))
    writer.reply = lambda request: "not JSON"
    assert cycle(str(store.workspace), "paper").health == 0.27
    assert len(writer.requests) == 2 + 4


def test_with_no_failures_nothing_is_written(tmp_path, writer):
    world = World(tmp_path, model=writer.settings)
    take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", [{"task": "hello", "outcome": 1}])], {})
    with pytest.raises(InputError, match="no failures"):
        cycle(str(tmp_path))
    assert not len(world.store.journal)


def test_the_next_tick_takes_what_a_cycle_staged_as_candidates(tmp_path, writer):
    world = World(tmp_path, effects={"GOOD": 0.5}, model=writer.settings)
    take_in(world.store, [write_jsonl(tmp_path / "logs.jsonl", [{"task": "hello", "outcome": 0}])], {})
    cycle(str(tmp_path))
    writer.reply = lambda request: json.dumps({"rules": []})
    assert improve(str(tmp_path)).live == 2
    assert world.live_rules == ["Always be GOOD."]


def test_the_tau_bench_airline_logs(shared, tmp_path, writer, apexflow):
    World(tmp_path, model=writer.settings)
    logs = shared / "data" / "traces" / "tau-bench-airline"
    arguments = "ingest", logs, "--map", "messages=traj", "--map", "outcome=reward", "--json"
    assert [apexflow(tmp_path, *arguments).json["added"] for _ in range(2)] == [200, 0]
    report = apexflow(tmp_path, "cycle", "--json").json
    assert (report["traces"], report["failures"]) == (200, 116)
    assert report["rules"][0]["sources"]


def test_a_cycle_with_nothing_new_needs_no_writer_and_says_each_thing_once(store, writer, apexflow):
    writer.rules = [*RULES, "Write to jo@example.com.", "Write to jo@example.com."]
    first = apexflow(store.workspace, "cycle")
    assert first.out.count("Dropped") == 1
    writer.answer = lambda path, body: (503, {"error": "down"})
    again = apexflow(store.workspace, "cycle")
    assert again.status == 0 and "Nothing new" in again.out + again.err and store.state().releases == 2
    take_in(store, [write_jsonl(store.workspace / "new.jsonl", [{"task": "hello", "outcome": 0}])], {})
    assert apexflow(store.workspace, "cycle").status == 1
